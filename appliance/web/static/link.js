/** The heartbeat. Everything that may be shown hangs on a fresh panel. */

import { ask, refusalOf, repeat } from "./api.js";
import { signIn } from "./signing.js";

/** @import { Panel } from "./types.js" */

const PERIOD_MS = 125;
/** Counted from the asking, so a slow answer cannot pass for a fresh one. */
const LIFE_MS = 800;

export class Link {
  /** Null while the appliance is out of reach. @type {Panel | null} */
  panel = null;
  /** When the panel was asked for. */
  askedMs = 0;
  /** Rises whenever the pose is hidden: what was drawn from an earlier one is void. */
  era = 0;
  /** @type {((panel: Panel | null) => void)[]} */
  #listeners = [];
  #expiry = 0;

  get showing() {
    return Boolean(this.panel?.ct_to_reference);
  }

  /** @param {(panel: Panel | null) => void} listener */
  listen(listener) {
    this.#listeners.push(listener);
  }

  start() {
    repeat(PERIOD_MS, (patience) => this.#poll(patience));
    // Timers stand still in a hidden or sleeping page.
    document.addEventListener("visibilitychange", () => {
      if (performance.now() > this.askedMs + LIFE_MS) this.#take(null);
    });
  }

  /** @param {RequestInit} patience */
  async #poll(patience) {
    const askedMs = performance.now();
    try {
      const panel = await ask("GET", "page/panel", {}, patience);
      const leftMs = askedMs + LIFE_MS - performance.now();
      this.askedMs = askedMs;
      clearTimeout(this.#expiry);
      this.#expiry = setTimeout(() => this.#take(null), leftMs);
      this.#take(leftMs > 0 ? panel : null);
    } catch (error) {
      this.#take(null);
      if (refusalOf(error).status === 401) await signIn();
    }
  }

  /** @param {Panel | null} panel */
  #take(panel) {
    if (!panel?.ct_to_reference || panel.case?.id !== this.panel?.case?.id) this.era += 1;
    this.panel = panel;
    for (const listener of this.#listeners) listener(panel);
  }
}
