/** The state in words: what is so, how sure it is, and what to do next. */

import { write } from "./dom.js";

/** @import { Panel } from "./types.js" */

const NOTHING = "–";
const PICTURES_LATE_S = 5;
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
  write("case", panel?.case ? `${panel.case.side} kidney` : "");

  const alarms = panel?.alarms ?? ["no link to the appliance"];
  const words = alarms.length ? `Technical alarm: ${alarms.join(" • ")}` : "No technical alarms";
  write("alarms", words).classList.toggle("sounding", alarms.length > 0);
}

/** @param {Panel} panel @param {boolean} warning */
function advice(panel, warning) {
  const scanning = (panel.slice_age_s ?? Infinity) < PICTURES_LATE_S;
  if (!panel.case) return "Press Open a case to begin.";
  if (warning) return "Tell the surgeon: the instrument is near the tumour.";
  switch (panel.state) {
    case "waiting":
      if (!scanning) return "Start the scanner and put the probe on the flank.";
      return "If this is still the same patient, press Reacquire.";
    case "searching":
      return "Keep the probe still, with the whole kidney in view.";
    case "tracking":
      return "Keep the probe steady.";
    case "held":
      return "The outlines are frozen. Press Resume to follow again.";
    case "lost":
      if (!scanning || panel.alarms.length) return "No outlines. Check the scanner and its cables.";
      if (panel.clicks_mm.length) return "No outlines. Check your marks, or press Reacquire.";
      return "No outlines. Keep the probe on the skin, kidney in view.";
  }
}

/** @param {number | null | undefined} value @param {string} unit */
function figure(value, unit) {
  return typeof value === "number" ? `${value.toFixed(1)} ${unit}` : NOTHING;
}
