// Lists and searches events. The filters live in the address, so a search can be shared.

import { query } from "../api.js";
import { h } from "../dom.js";
import { empty, eventLink, foreign, listing, statePill, time } from "../widgets.js";

const FIELDS = [
  ["provider_id", "Event id", "ours, or the provider's"],
  ["source", "Source", "any"],
  ["type", "Type", "such as invoice.*"],
  ["since", "Since", "such as 4h"],
  ["until", "Until", "2026-03-01 14:30"],
];

const COLUMNS = {
  Event: eventLink,
  Type: (event) => foreign(event.type),
  Source: (event) => foreign(event.source),
  "Received, UTC": (event) => time(event.received_at),
  Deliveries: ({ states }) => {
    if (!states) return h("span.dim", "unknown while Redis is unreachable");
    const pills = Object.entries(states).map(([name, state]) => statePill(state, `${name}: `));
    return pills.length ? h("div.row", pills) : h("span.dim", "no destination wanted it");
  },
};

export const isOurId = (text) => /^[0-9a-f]{64}(\.\d+)?$/i.test(text);

export function eventsPage({ filters, reload }) {
  function onsubmit(event) {
    event.preventDefault();
    const wanted = Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()]));
    const hash = isOurId(wanted.provider_id) ? `#/events/${wanted.provider_id}` : `#/events${query(wanted)}`;
    if (hash === location.hash) reload();
    else location.hash = hash;
  }
  const fields = FIELDS.map(([name, label, placeholder]) =>
    h("label", label, h("input", { name, placeholder, value: filters[name], autocapitalize: "off", spellcheck: "false" })));
  const nothing = query(filters)
    ? empty("No event matches", "An id must be given in full. Finished events are kept for `nats.retention`, and ingest's log says what it refused.",
        h("a", { href: "#/events" }, "Clear the filters"))
    : empty("No events yet", "Point a provider at ingest, or send one with `hookonce send SOURCE`.");
  return h("div.stack",
    h("h1", "Events"),
    h("form.filters", { onsubmit, role: "search" }, fields, h("button.primary", "Search")),
    listing("events", filters, COLUMNS, nothing));
}
