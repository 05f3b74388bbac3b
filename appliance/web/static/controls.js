/** Hold, resume, reacquire and the choice of method. */

import { ask, refusalOf } from "./api.js";
import { button, element, tell, write } from "./dom.js";

/** @import { Link } from "./link.js" */

/** @param {Link} link */
export function wireControls(link) {
  const method = element("method", HTMLSelectElement);
  let shownMethod = "";
  const explain = (/** @type {unknown} */ error) => tell(refusalOf(error).message);
  const command = (/** @type {string} */ name) => ask("POST", `commands/${name}`).catch(explain);

  button("hold").onclick = () => command(link.panel?.state === "held" ? "resume" : "hold");
  button("reacquire").onclick = () => command("reacquire");
  method.onchange = () =>
    ask("PUT", "method", { name: method.value }).catch((error) => {
      method.value = shownMethod;
      explain(error);
    });

  link.listen((panel) => {
    write("hold", panel?.state === "held" ? "Resume" : "Hold");
    button("hold").disabled = !link.showing;
    button("reacquire").disabled = method.disabled = !panel?.case;
    if (panel && !method.length) method.append(...panel.methods.map((name) => new Option(name)));
    // Only on a change, which leaves an open list alone.
    if (panel?.case && panel.case.method !== shownMethod) {
      method.value = shownMethod = panel.case.method;
    }
  });
}
