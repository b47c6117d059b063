// An event's body, as text. JSON is indented from its own tokens, so long numbers keep every digit.

import { download, query } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, visible } from "./format.js";
import { failure, notice } from "./widgets.js";

/** A browser gets slow on more. */
const MOST_SHOWN = 256 * 1024;
const DEEPEST_INDENT = 32;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/gs;

export function bodyCard(id, copy) {
  const card = h("section.card.stack", h("p.dim", "Loading…"));
  async function load() {
    try {
      const blob = await download(`events/${id}/body${query({ copy })}`);
      fill(card, contents(id, copy, blob, await blob.slice(0, MOST_SHOWN).text()));
    } catch (error) {
      fill(card, failure(error, load));
    }
  }
  load();
  return card;
}

function contents(id, copy, blob, text) {
  const view = h("pre", { id: "body", tabindex: 0 });
  const toggle = isJson(text) && h("button", { onclick: () => show(toggle.textContent === "Indented") });
  function show(isIndented) {
    fill(view, isIndented ? indented(text) : visible(text));
    if (toggle) fill(toggle, isIndented ? "Raw" : "Indented");
  }
  show(Boolean(toggle));
  const save = h("button", { onclick: () => saveAs(`${id}${copy > 1 ? `.copy-${copy}` : ""}.body`, blob) }, "Download");
  return [
    h("div.row", h("h2", copy ? `Body of copy ${copy}` : "Body"), h("span.dim", bytes(blob.size)), h("div.row.end", toggle, save)),
    blob.size > MOST_SHOWN && notice("", `This is the first ${bytes(MOST_SHOWN)}. Download it to see the rest.`),
    blob.size ? view : h("p.dim", "The body is empty."),
  ];
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function indented(json) {
  const [tokens, lines] = [json.match(JSON_TOKEN), document.createDocumentFragment()];
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  tokens.forEach((token, index) => {
    if (token === "{" || token === "[") {
      depth += 1;
      lines.append(token + newline());
    } else if (token === "}" || token === "]") {
      depth -= 1;
      lines.append(newline() + token);
    } else if (token === "," || token === ":") {
      lines.append(token + (token === "," ? newline() : " "));
    } else {
      const kind = tokens[index + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
      lines.append(h(`span.json-${kind}`, visible(token)));
    }
  });
  return lines;
}

function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
