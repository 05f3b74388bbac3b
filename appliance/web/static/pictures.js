/** The slice and the two reslices: live, or through one point of the last sweep. */

import { ask, repeat } from "./api.js";
import { button, element, write } from "./dom.js";
import { Picture } from "./picture.js";
import { along, apply } from "./space.js";

/** @import { Link } from "./link.js" */
/** @import { Marks } from "./marks.js" */
/** @import { Panel, Point, Sweep, View } from "./types.js" */

const LIVE_PERIOD_MS = 45;
const SWEEP_PERIOD_MS = 80;
const LIVE_AGE_S = 1;
/** A scanner that sends whole sweeps is this late at times. */
const STALE_S = 4.5;

export class Pictures {
  /** @type {Sweep | null} */
  sweep = null;
  #live = true;
  /** @type {{x_mm: number | null, depth_mm: number | null}} */
  #cursor = { x_mm: null, depth_mm: null };
  #fetched = "";
  #liveAskedMs = 0;
  #slider = element("part", HTMLInputElement);
  #link;
  #marks;
  #pictures;

  /** @param {Link} link @param {Marks} marks */
  constructor(link, marks) {
    this.#link = link;
    this.#marks = marks;
    const picture = (/** @type {string} */ id) => new Picture(id, link, (at) => this.#tap(at, id));
    this.#pictures = {
      slice: picture("slice"),
      across: picture("across"),
      level: picture("level"),
    };
    this.#slider.oninput = () => this.#setLive(false);
    button("live").onclick = () => this.#setLive(!this.#live);
    marks.onChange = () => this.#showMarks();
    link.listen((panel) => this.#update(panel));
    repeat(LIVE_PERIOD_MS, (patience) => this.#fetchLive(patience));
    repeat(SWEEP_PERIOD_MS, (patience) => this.#fetchSweep(patience));
  }

  get slice() {
    return this.#pictures.slice.view;
  }

  /** @param {boolean} live */
  #setLive(live) {
    this.#live = live || !this.sweep;
    button("live").ariaPressed = String(this.#live);
    if (this.#live) this.#marks.setActive(false);
  }

  #showMarks() {
    if (this.#marks.active) this.#setLive(false);
    for (const picture of Object.values(this.#pictures)) {
      picture.marksMm = this.#marks.pointsMm;
      picture.draw();
    }
  }

  /**
   * Mark the edge there, or bring all three pictures through it.
   * @param {Point} pointMm @param {string} id
   */
  #tap(pointMm, id) {
    if (!this.sweep) return;
    if (this.#marks.active) return this.#marks.add(pointMm);
    const [x_mm, depth_mm] = apply(this.sweep.reference_to_probe, pointMm);
    this.#cursor = { x_mm, depth_mm };
    if (id === "slice" && !this.#live) return;
    const gapsMm = this.sweep.planes.map((plane) => Math.abs(along(plane, pointMm)));
    this.#slider.valueAsNumber = gapsMm.indexOf(Math.min(...gapsMm)) / (gapsMm.length - 1);
    this.#setLive(false);
  }

  /** @param {Panel | null} panel */
  #update(panel) {
    if (panel && panel.sweep_s === null) {
      this.sweep = null;
      this.#setLive(true);
      this.#pictures.across.clear();
      this.#pictures.level.clear();
    }
    if (panel?.slice_age_s === null) this.#pictures.slice.clear();
    this.#slider.disabled = !(panel && this.sweep);
    const sinceS = this.#live ? (performance.now() - this.#liveAskedMs) / 1000 : 0;
    const ageS = panel ? Math.max(panel.slice_age_s ?? 0, sinceS) : Infinity;
    document.body.classList.toggle("stale", Boolean(this.slice) && ageS > STALE_S);
    write("slice-caption", this.#caption(ageS));
  }

  /** @param {number} ageS */
  #caption(ageS) {
    if (!this.slice) return "No picture yet";
    if (ageS === Infinity) return "Old picture";
    if (ageS > (this.#live ? LIVE_AGE_S : STALE_S)) return `Picture ${ageS.toFixed(0)} s old`;
    if (this.#live) return "Live";
    if (this.#marks.active) return "Tap the edge";
    const panel = this.#link.panel;
    // A hand may make no sweep for minutes, and has no motor's angle.
    if (panel?.swept_by === "hand") return `Sweep ${panel.sweep_age_s?.toFixed(0)} s old`;
    return `Last sweep, ${this.slice.angle_deg?.toFixed(0)}°`;
  }

  /** @param {RequestInit} patience */
  async #fetchLive(patience) {
    const { panel, era } = this.#link;
    if (!this.#live || document.hidden || typeof panel?.slice_age_s !== "number") return;
    const askedMs = performance.now();
    if (panel.slice_age_s > LIVE_AGE_S && askedMs < this.#liveAskedMs + 500 * LIVE_AGE_S) return;
    /** @type {View | null} */
    const view = await ask("GET", "page/live", {}, patience);
    if (view && this.#live) await this.#pictures.slice.show(view, era);
    this.#liveAskedMs = askedMs;
  }

  /** @param {RequestInit} patience */
  async #fetchSweep(patience) {
    const { panel, era, showing } = this.#link;
    const query = { part: this.#live ? null : this.#slider.value, ...this.#cursor };
    const wanted = JSON.stringify([query, panel?.sweep_s, showing && era, !panel?.rod]);
    if (!panel?.sweep_s || document.hidden || wanted === this.#fetched) return;
    this.sweep = await ask("GET", "page/sweep", query, patience);
    this.#fetched = wanted;
    if (!this.sweep) return;
    const { slice, across, level } = this.sweep.views;
    await Promise.all([
      slice && !this.#live && this.#pictures.slice.show(slice, era),
      this.#pictures.across.show(across, era),
      this.#pictures.level.show(level, era),
    ]);
  }
}
