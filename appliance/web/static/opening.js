/** Opening a case: upload a plan, look at it, choose the kidney and confirm the side. */

import { ask, refusalOf } from "./api.js";
import { button, element, write } from "./dom.js";

/** @import { Preview } from "./preview.js" */
/** @import { Mesh } from "./types.js" */

/** As on the appliance. A browser shows no answer to an upload that is refused part-way. */
const MAX_UPLOAD_BYTES = 500e6;
const HINT = "A label map (NIfTI, NRRD, MetaImage), a DICOM-SEG or RTSTRUCT, or meshes.";

export class Opening {
  #dialog = element("opening", HTMLDialogElement);
  #files = element("files", HTMLInputElement);
  #choices = element("choices", HTMLFieldSetElement);
  #lists = ["kidney", "tumour"].map((id) => element(id, HTMLSelectElement));
  #sides = [...this.#choices.querySelectorAll("input")];
  #draft = "";
  /** Rises with each change, so that a late answer to an earlier one is ignored. */
  #turn = 0;
  /** @type {Promise<Preview> | undefined} */
  #preview;

  constructor() {
    button("open").onclick = () => {
      this.#files.value = "";
      this.#reset();
      this.#dialog.showModal();
      this.#preview ??= import("./preview.js").then(({ Preview }) => new Preview());
    };
    button("abandon").onclick = () => this.#dialog.close();
    this.#dialog.onclose = () => this.#reset();
    this.#files.onchange = () => this.#upload([...(this.#files.files ?? [])]);
    this.#choices.onchange = () => this.#choose();
    button("confirm").onclick = () => this.#confirm();
  }

  get #choice() {
    const [kidney, tumour] = this.#lists.map((list) => list.value);
    return { side: this.#sides.find((one) => one.checked)?.value ?? "", kidney, tumour };
  }

  /** Nothing is carried from one plan to the next, least of all the side. */
  #reset() {
    if (this.#draft) ask("DELETE", this.#draft).catch(refusalOf);
    this.#draft = "";
    this.#choices.disabled = true;
    for (const side of this.#sides) side.checked = false;
    for (const list of this.#lists) list.replaceChildren(new Option("Automatic", ""));
    this.#preview?.then((preview) => preview.showAll([]));
    this.#begin(HINT);
  }

  /** @param {string} words @returns {() => boolean} Whether nothing has changed since. */
  #begin(words) {
    const turn = ++this.#turn;
    say(words);
    write("confirm", "Confirm the side");
    button("confirm").disabled = true;
    return () => turn === this.#turn;
  }

  /** @param {File[]} files */
  async #upload(files) {
    this.#reset();
    if (!files.length) return;
    if (files.reduce((sum, file) => sum + file.size, 0) > MAX_UPLOAD_BYTES) {
      const limit = `a plan is up to ${MAX_UPLOAD_BYTES / 1e6} MB`;
      return say(`${files[0].name}: ${limit}; choose the segmentation, not the CT`, true);
    }
    const current = this.#begin("Reading the plan…");
    try {
      const draft = `page/drafts/${(await ask("POST", "page/drafts")).id}`;
      if (current()) this.#draft = draft;
      for (const body of files) await ask("PUT", `${draft}/file`, { name: body.name }, { body });
      /** @type {{names: string[], meshes: Mesh[]}} */
      const { names, meshes } = await ask("GET", draft);
      const preview = await this.#preview;
      if (!current()) return;
      for (const list of this.#lists) list.append(...names.map((name) => new Option(name, name)));
      this.#choices.disabled = false;
      say(`Structures in the plan: ${names.length}. Now choose the side.`);
      preview?.showAll(meshes);
    } catch (error) {
      if (current()) refuse(error);
      // So that the same file, once mended, can be chosen again.
      if (current()) this.#files.value = "";
    }
  }

  async #choose() {
    const choice = this.#choice;
    if (!choice.side) return;
    const current = this.#begin("Finding the kidney…");
    const preview = await this.#preview;
    preview?.showChosen([]);
    try {
      /** @type {Mesh[]} */
      const meshes = await ask("GET", `${this.#draft}/plan`, choice);
      if (!current()) return;
      const sizes = meshes.map(({ name, volume_ml }) => `${name} ${volume_ml.toFixed(0)} ml`);
      if (!meshes.some(({ name }) => name === "Tumour")) sizes.push("no tumour");
      say(
        `${sizes.join(", ")}.\n\n3. Check the green kidney and the side against the patient's notes.`,
      );
      write("confirm", `Confirm the ${choice.side.toUpperCase()} kidney`);
      button("confirm").disabled = false;
      preview?.showChosen(meshes);
    } catch (error) {
      if (current()) refuse(error);
    }
  }

  async #confirm() {
    const choice = this.#choice;
    this.#begin("Opening the case…");
    this.#choices.disabled = this.#files.disabled = button("abandon").disabled = true;
    await ask("POST", `${this.#draft}/case`, choice).then(
      () => this.#dialog.close(),
      (error) => {
        refuse(error);
        button("confirm").disabled = false;
      },
    );
    this.#choices.disabled = this.#files.disabled = button("abandon").disabled = false;
  }
}

/** @param {string} words */
function say(words, refused = false) {
  write("verdict", words).classList.toggle("refused", refused);
}

/** The appliance names the command line's options. @param {unknown} error */
function refuse(error) {
  const message = refusalOf(error).message.replace(" (see `sweepguide plan`)", "");
  say(message.replace(/--(kidney|tumour|side)\b/g, "the $1 box"), true);
}
