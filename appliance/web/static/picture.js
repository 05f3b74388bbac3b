/** One ultrasound picture on a canvas, with its outlines, scale, marks and the probe's mark. */

import { bytesOf, floatsOf } from "./api.js";
import { colour, element, structureColour } from "./dom.js";
import { apply, pixelMm, pixelOf } from "./space.js";

/** @import { Link } from "./link.js" */
/** @import { Point, View } from "./types.js" */
/** @typedef {{view: View, bitmap: ImageBitmap, era: number}} Shown */

const TICK_MM = 10;
const ON_PICTURE_MM = 1.5;
const NEAR_PICTURE_MM = 6;
const MARK_COLOUR = colour("mark");

export class Picture {
  /** The operator's marks on the kidney's edge. @type {Point[]} */
  marksMm = [];
  /** @type {Shown | null} */
  #shown = null;
  /** The names of the outlines on the canvas. */
  #outlined = "";
  #canvas;
  #pen;
  #link;

  /** @param {string} id @param {Link} link @param {(pointMm: Point) => void} onTap */
  constructor(id, link, onTap) {
    this.#link = link;
    this.#canvas = element(id, HTMLCanvasElement);
    this.#pen = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
    // Not `click`, whose position is rounded to whole pixels.
    this.#canvas.onpointerup = (event) => {
      const pointMm = event.button === 0 && this.#pointUnder(event);
      if (pointMm) onTap(pointMm);
    };
    new ResizeObserver(() => this.#resize()).observe(this.#canvas);
    link.listen(() => {
      if (this.#outlined !== names(this.#outlines)) this.draw();
    });
  }

  get view() {
    return this.#shown?.view;
  }

  /** @param {View} view @param {number} era The link's, when the view was asked for. */
  async show(view, era) {
    const bitmap = await createImageBitmap(new Blob([bytesOf(view.jpeg)], { type: "image/jpeg" }));
    this.#replace({ view, bitmap, era });
  }

  clear() {
    if (this.#shown) this.#replace(null);
  }

  draw() {
    const pen = this.#pen;
    pen.reset();
    this.#outlined = names(this.#outlines);
    if (!this.#shown) return;
    const { view, bitmap } = this.#shown;
    const { zoom, left, top } = this.#fit(bitmap);
    const unit = (devicePixelRatio * Math.max(1, this.#canvas.clientWidth / 450)) / zoom;
    pen.setTransform(zoom, 0, 0, zoom, left, top);
    pen.drawImage(bitmap, -0.5, -0.5);
    pen.lineCap = "round";
    if (view.crossings) this.#segments(view.crossings, "#ffffff55", unit);
    for (const { name, ends } of this.#outlines) {
      this.#segments(ends, structureColour(name), 2.2 * unit);
    }
    this.#scale(view, bitmap, unit);
    this.#dots(view, unit);
  }

  /** Those that may be shown now. The instrument does not depend on the kidney's pose. */
  get #outlines() {
    const { panel, era, showing } = this.#link;
    const posed = showing && this.#shown?.era === era;
    return (
      this.view?.outlines.filter(({ name }) => (name === "Instrument" ? panel?.rod : posed)) ?? []
    );
  }

  /** @param {Shown | null} shown */
  #replace(shown) {
    this.#shown?.bitmap.close();
    this.#shown = shown;
    this.draw();
  }

  #resize() {
    this.#canvas.width = this.#canvas.clientWidth * devicePixelRatio;
    this.#canvas.height = this.#canvas.clientHeight * devicePixelRatio;
    this.draw();
  }

  /** The picture's enlargement, and its first pixel's centre. @param {ImageBitmap} bitmap */
  #fit(bitmap) {
    const { width, height } = this.#canvas;
    const zoom = 0.96 * Math.min(width / bitmap.width, height / bitmap.height);
    const left = (width - zoom * (bitmap.width - 1)) / 2;
    return { zoom, left, top: (height - zoom * (bitmap.height - 1)) / 2 };
  }

  /** @param {PointerEvent} event */
  #pointUnder(event) {
    if (!this.#shown) return null;
    const { view, bitmap } = this.#shown;
    const { zoom, left, top } = this.#fit(bitmap);
    const box = this.#canvas.getBoundingClientRect();
    const column = (((event.clientX - box.left) * this.#canvas.width) / box.width - left) / zoom;
    const row = (((event.clientY - box.top) * this.#canvas.height) / box.height - top) / zoom;
    const within = column >= 0 && column < bitmap.width && row >= 0 && row < bitmap.height;
    return within ? apply(view.pixel_to_reference, [column, row, 0]) : null;
  }

  /** @param {string} packed @param {string} ink @param {number} width */
  #segments(packed, ink, width) {
    const pen = this.#pen;
    const ends = floatsOf(packed);
    pen.beginPath();
    for (let n = 0; n < ends.length; n += 4) {
      pen.moveTo(ends[n], ends[n + 1]);
      pen.lineTo(ends[n + 2], ends[n + 3]);
    }
    pen.strokeStyle = ink;
    pen.lineWidth = width;
    pen.stroke();
  }

  /**
   * A ruler down the right, counting from the probe's face.
   * @param {View} view @param {ImageBitmap} bitmap @param {number} unit
   */
  #scale(view, bitmap, unit) {
    const pen = this.#pen;
    const { zoom, left } = this.#fit(bitmap);
    const edge = (this.#canvas.width - left) / zoom;
    const step = TICK_MM / pixelMm(view.pixel_to_reference);
    pen.fillStyle = "#dde3ea";
    pen.font = `${13 * unit}px system-ui, sans-serif`;
    pen.textAlign = "right";
    pen.textBaseline = "middle";
    const [, zero] = pixelOf(view.pixel_to_reference, view.face_mm);
    for (let n = Math.ceil(-zero / step); zero + n * step < bitmap.height; n++) {
      const row = zero + n * step;
      const length = (n % 5 ? 4 : 9) * unit;
      pen.fillRect(edge - length, row - unit / 2, length, unit);
      if (n % 5 === 0) pen.fillText(n ? `${n * TICK_MM}` : "0 mm", edge - 12 * unit, row);
    }
  }

  /** @param {View} view @param {number} unit */
  #dots(view, unit) {
    const pen = this.#pen;
    const toReference = view.pixel_to_reference;
    if (view.fan_mm) {
      const [column, row] = pixelOf(toReference, view.fan_mm[0]);
      pen.fillStyle = "#fff";
      pen.beginPath();
      pen.arc(column - 14 * unit, Math.max(row, 7 * unit), 7 * unit, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.fillStyle = pen.strokeStyle = MARK_COLOUR;
    pen.lineWidth = 1.5 * unit;
    for (const markMm of this.marksMm) {
      const [column, row, off] = pixelOf(toReference, markMm);
      const offMm = Math.abs(off) * pixelMm(toReference);
      pen.beginPath();
      pen.arc(column, row, 4 * unit, 0, 2 * Math.PI);
      if (offMm < ON_PICTURE_MM) pen.fill();
      else if (offMm < NEAR_PICTURE_MM) pen.stroke();
    }
  }
}

/** @param {View["outlines"]} outlines */
function names(outlines) {
  return String(outlines.map(({ name }) => name));
}
