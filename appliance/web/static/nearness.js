/** The distance from the instrument's tip to the tumour, and its warning. */

import { element, write } from "./dom.js";

/** @import { Instrument, Panel } from "./types.js" */

/** The distance is unknown until the motor passes the tip again. That is no all-clear. */
const LINGER_MS = 5000;
let warnedMs = -Infinity;

/** @param {Panel | null} panel @returns {boolean} Whether the warning is on. */
export function showNearness(panel) {
  const instrument = panel?.instrument;
  if (instrument?.warning) warnedMs = performance.now();
  else if (!panel?.case || typeof instrument?.distance_mm === "number") warnedMs = -Infinity;
  const warning = performance.now() < warnedMs + LINGER_MS;
  element("nearness", HTMLElement).classList.toggle("warning", warning);
  const where = (instrument?.distance_mm ?? 0) < 0 ? "INSIDE" : "NEAR";
  const title = instrument?.warning ? `${where} THE TUMOUR` : "WAS NEAR TUMOUR";
  write("nearness-title", warning ? title : "Tip to tumour");
  write("distance", panel ? distance(panel.instrument) : "unknown");
  return warning;
}

/** @param {Instrument | null} instrument */
function distance(instrument) {
  if (!instrument) return "off";
  if (instrument.distance_mm === null) return "unknown";
  // Rounded down, to the safe side.
  return `${Math.floor(instrument.distance_mm)} mm`;
}
