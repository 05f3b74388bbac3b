/** Closing a case, and taking away its report and recording. */

import { ask, refusalOf } from "./api.js";
import { button, element, tell, write } from "./dom.js";

/** @import { Link } from "./link.js" */
/** @import { ClosedCase } from "./types.js" */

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

/** @param {ClosedCase} closed */
function offer(closed) {
  const dialog = element("closed", HTMLDialogElement);
  const opened = new Date(closed.opened).toLocaleString([], {
    dateStyle: "long",
    timeStyle: "short",
  });
  const { id, side, recordings, recording_fault: fault } = closed;
  const shortfall = recordings.length
    ? fault && "Its recording stopped early"
    : "It was not recorded";
  const remark = shortfall ? ` ${shortfall}${fault ? `: ${fault}` : ""}.` : "";
  write("closed-case", `The ${side} kidney, opened ${opened}.${remark}`);
  element("report", HTMLAnchorElement).href = `api/cases/${id}/report`;
  const links = recordings.map((name, n) =>
    Object.assign(document.createElement("a"), {
      href: `api/cases/${id}/recording?part=${n + 1}`,
      download: name,
      textContent: `Download recording${recordings.length > 1 ? `, part ${n + 1}` : ""}`,
    }),
  );
  element("recordings", HTMLElement).replaceChildren(...links);
  button("done").onclick = () => dialog.close();
  dialog.showModal();
}
