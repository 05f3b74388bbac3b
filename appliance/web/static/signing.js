/** Asks for the token, where the appliance has one. */

import { ask, refusalOf } from "./api.js";
import { element, write } from "./dom.js";

/** @returns {Promise<void>} Settled when the dialog closes. */
export function signIn() {
  const dialog = element("signing", HTMLDialogElement);
  const token = element("token", HTMLInputElement);
  element("sign-in", HTMLFormElement).onsubmit = async (event) => {
    event.preventDefault();
    try {
      await ask("POST", "sign-in", {}, { headers: { Authorization: `Bearer ${token.value}` } });
      write("refusal", "");
      dialog.close();
    } catch (error) {
      const { status, message } = refusalOf(error);
      write("refusal", status === 401 ? "That is not the token. Try again." : message);
    }
    token.value = "";
  };
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve()));
}
