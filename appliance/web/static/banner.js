/** The state in words: what is so, how sure it is, and what to do next. */

import { write } from "./dom.js";

/** @import { Case, Panel } from "./types.js" */

const NOTHING = "–";
const PICTURES_LATE_S = 5;
const FAN = "Fan the probe slowly across the whole kidney.";
const OFFLINE = "The page has lost the appliance, so it shows no outlines. It keeps trying.";

/** @param {Panel | null} panel @param {boolean} warning */
export function showBanner(panel, warning) {
  document.body.dataset.state = panel?.state ?? "offline";
  write("state", panel?.state ?? "No link");
  write(
    "advice",
    panel ? advice(panel, warning) : "Check the appliance's power and network cable.",
  );
  write("reason", panel?.reason ?? OFFLINE);
  write("bound", figure(panel?.error_bound_mm, "mm"));
  write("age", figure(panel?.age_s, "s"));
  write("case", panel?.case ? caseWords(panel.case) : "");

  const alarms = panel?.alarms ?? ["no link to the appliance"];
  const words = alarms.length ? `Technical alarm: ${alarms.join(" • ")}` : "No technical alarms";
  write("alarms", words).classList.toggle("sounding", alarms.length > 0);
}

/** @param {Panel} panel @param {boolean} warning */
function advice(panel, warning) {
  const scanning = (panel.slice_age_s ?? Infinity) < PICTURES_LATE_S;
  const byHand = panel.swept_by === "hand";
  if (!panel.case) return "Press Open a case to begin.";
  if (warning) return "Tell the surgeon: the instrument is near the tumour.";
  if (!panel.swept_by) return "The kidney cannot be found with this scanner's set-up.";
  if (panel.input_is_faulty) return "No outlines. See the technical alarm below.";
  switch (panel.state) {
    case "waiting":
      if (!scanning) return "Start the scanner and put the probe on the flank.";
      return "If this is still the same patient, press Reacquire.";
    case "searching":
      return byHand ? FAN : "Keep the probe still, with the whole kidney in view.";
    case "tracking":
      return byHand ? "Keep fanning slowly across the kidney." : "Keep the probe steady.";
    case "held":
      return "The outlines are frozen. Press Resume to follow again.";
    case "lost":
      if (!scanning) return "No outlines. Check the scanner and its cables.";
      if (panel.clicks_mm.length) return "No outlines. Check your marks, or press Reacquire.";
      return `No outlines. ${byHand ? FAN : "Keep the probe on the skin, kidney in view."}`;
  }
}

/** The time tells this patient's case from the last one's. @param {Case} open */
function caseWords({ side, opened }) {
  const time = new Date(opened);
  const isToday = time.toDateString() === new Date().toDateString();
  const when = time.toLocaleString([], {
    dateStyle: isToday ? undefined : "short",
    timeStyle: "short",
  });
  return `${side} kidney, opened ${when}`;
}

/** @param {number | null | undefined} value @param {string} unit */
function figure(value, unit) {
  return typeof value === "number" ? `${value.toFixed(1)} ${unit}` : NOTHING;
}
