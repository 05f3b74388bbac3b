/** The operator's marks on the kidney's edge. The appliance keeps the list; consoles share it. */

import { ask, refusalOf } from "./api.js";
import { button, tell, write } from "./dom.js";

/** @import { Link } from "./link.js" */
/** @import { Panel, Point } from "./types.js" */

export class Marks {
  /** @type {Point[]} */
  pointsMm = [];
  /** Whether a tap marks the edge. Otherwise a stray touch could break the alignment. */
  active = false;
  onChange = () => {};
  #sending = Promise.resolve();
  #unanswered = 0;
  #answeredMs = 0;

  /** @param {Link} link */
  constructor(link) {
    button("mark").onclick = () => this.setActive(!this.active);
    button("undo").onclick = () => this.#send(this.pointsMm.slice(0, -1));
    link.listen((panel) => this.#update(panel, link.askedMs));
  }

  /** @param {boolean} active */
  setActive(active) {
    if (active === this.active) return;
    this.active = active;
    button("mark").ariaPressed = String(active);
    document.body.classList.toggle("marking", active);
    this.onChange();
  }

  /** @param {Point} pointMm */
  add(pointMm) {
    this.#send([...this.pointsMm, pointMm]);
  }

  /** @param {Panel | null} panel @param {number} askedMs */
  #update(panel, askedMs) {
    const possible = Boolean(panel?.case && panel.sweep_s);
    if (panel && !possible) this.setActive(false);
    button("mark").disabled = !possible;
    // A panel from before our last change would undo it.
    if (panel && !this.#unanswered && askedMs > this.#answeredMs) this.#set(panel.clicks_mm);
    button("undo").disabled = !(panel && this.pointsMm.length);
  }

  /** @param {Point[]} pointsMm */
  #set(pointsMm) {
    if (String(pointsMm) === String(this.pointsMm)) return;
    this.pointsMm = pointsMm;
    write("undo", pointsMm.length ? `Undo (${pointsMm.length})` : "Undo");
    this.onChange();
  }

  /** @param {Point[]} pointsMm */
  #send(pointsMm) {
    this.#set(pointsMm);
    this.#unanswered += 1;
    this.#sending = this.#sending
      .then(() => ask("PUT", "clicks", {}, { body: JSON.stringify(pointsMm) }))
      .catch((error) => tell(refusalOf(error).message))
      .finally(() => {
        this.#unanswered -= 1;
        this.#answeredMs = performance.now();
      });
  }
}
