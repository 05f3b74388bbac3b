/** Closing a case, and taking away its report and recording. */

import { ask, refusalOf } from "./api.js";
import { button, element, tell, write } from "./dom.js";

/** @import { Link } from "./link.js" */
/** @import { Case } from "./types.js" */

/** @param {Link} link */
export function wireClosing(link) {
  const closing = element("closing", HTMLDialogElement);
  let meant = "";
  button("close").onclick = () => {
    meant = link.panel?.case?.id ?? "";
    closing.showModal();
  };
  button("keep").onclick = () => closing.close();
  button("finish").onclick = () => {
    closing.close();
    ask("DELETE", "case", { id: meant }).then(offer, (error) => tell(refusalOf(error).message));
  };
  button("last").onclick = () => link.panel?.last_case && offer(link.panel.last_case);

  link.listen((panel) => {
    button("open").disabled = button("close").disabled = button("last").disabled = !panel;
    if (!panel) return;
    button("open").hidden = Boolean(panel.case);
    button("close").hidden = !panel.case;
    button("last").hidden = Boolean(panel.case) || !panel.last_case;
  });
}

/** @param {Case} closed */
function offer(closed) {
  const dialog = element("closed", HTMLDialogElement);
  const opened = new Date(closed.opened).toLocaleString([], {
    dateStyle: "long",
    timeStyle: "short",
  });
  const unrecorded = closed.recording ? "" : " It was not recorded.";
  write("closed-case", `The ${closed.side} kidney, opened ${opened}.${unrecorded}`);
  for (const kind of ["report", "recording"]) {
    element(kind, HTMLAnchorElement).href = `api/cases/${closed.id}/${kind}`;
  }
  element("recording", HTMLAnchorElement).hidden = !closed.recording;
  button("done").onclick = () => dialog.close();
  dialog.showModal();
}
