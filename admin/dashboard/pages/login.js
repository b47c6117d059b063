// Asks for the token.

import { session } from "../api.js";
import { fill, h } from "../dom.js";
import { notice, prose } from "../widgets.js";

export function loginPage(refusal, done) {
  const input = h("input", { name: "token", type: "password", autocomplete: "current-password", required: "", autofocus: "" });
  const trouble = h("div.stack", { role: "alert" });
  const complain = (error) => fill(trouble, notice("bad", prose(error.message)));
  if (refusal) complain(refusal);

  function onsubmit(event) {
    event.preventDefault();
    session.logIn(input.value.trim()).then(done, complain);
  }
  return h("form.card.stack.login", { onsubmit },
    h("h1.brand", h("img", { src: "assets/icon.svg", alt: "", width: 30, height: 30 }), "hookonce"),
    h("label", "Admin token", input),
    trouble,
    h("button.primary", "Log in"),
    h("p.dim", prose("It is under `[admin]` in the config. `hookonce dev` prints a link that logs you in.")));
}
