// An event's later copies, and its other occurrences.

import { bodyCard } from "./body.js";
import { fill, h } from "./dom.js";
import { bytes, counted } from "./format.js";
import { deliverCopy } from "./repairs.js";
import { action, notice, statePill, time } from "./widgets.js";

/** `viewer` is where a copy's body is shown. */
export function copiesCard(event, viewer, refresh) {
  const { id, copies, copies_not_kept, duplicates, last_duplicate_at } = event;
  const hasChanged = copies.some(({ changed }) => changed);
  if (!hasChanged && !copies_not_kept && !duplicates) return null;

  const row = ({ copy, received_at, changed, body_bytes }) => h("div.row", { "data-copy": copy },
    h("strong", `Copy ${copy}`),
    h(`span.pill.${changed ? "warn" : ""}`, changed ? "changed" : copy === 1 ? "first" : "unchanged"),
    h("span.dim", time(received_at), `, ${bytes(body_bytes)}`),
    h("div.row.end",
      h("button", { onclick: () => fill(viewer, bodyCard(id, copy)) }, "Show"),
      changed && Object.keys(event.deliveries).map((name) => action(`Deliver to ${name}`, () => deliverCopy(name, id, copy), refresh))));
  return h("section.card.stack", { id: "copies" },
    h("h2", "Copies"),
    hasChanged && notice("warn", "A copy came with this event's id and another body. It does not run unless you deliver it."),
    hasChanged && copies.map(row),
    copies_not_kept > 0 && h("p.dim", `Changed copies that there was no room to keep: ${copies_not_kept}.`),
    duplicates > 0 && h("p.dim", `${counted(duplicates, "exact duplicate")} came, the last at `, time(last_duplicate_at), " UTC."));
}

export function occurrencesCard({ occurrence: shown, occurrences }) {
  const row = ({ occurrence, received_at, states }) => h("div.row",
    occurrence === shown ? h("strong", time(received_at)) : h("a", { href: `#/events/${occurrence}` }, time(received_at)),
    Object.entries(states).map(([name, state]) => statePill(state, `${name}: `)));
  return occurrences.length > 1 && h("section.card.stack", { id: "occurrences" },
    h("h2", "Occurrences"),
    h("p.dim", "This event is known by its content, so it runs once in each dedup window."),
    occurrences.map(row));
}
