// One event: what arrived, and what became of it at each destination.

import { get, query } from "../api.js";
import { bodyCard } from "../body.js";
import { copiesCard, occurrencesCard } from "../copies.js";
import { fill, h, refill } from "../dom.js";
import { counted, visible } from "../format.js";
import { discard, erase, replayOne, runAgain } from "../repairs.js";
import { action, empty, facts, failure, notice, prose, statePill, time, toneOf } from "../widgets.js";
import { isOurId } from "./events.js";

const MEANINGS = {
  PENDING: "It waits for a worker.",
  PROCESSING: "A handler has it now.",
  DISCARDED: "A person gave up on it.",
  EXPIRED: "It finished, and its record has since expired or been lost.",
  exhausted: "Every attempt failed.",
  refused: "The destination refused it for good.",
  unknown: "It may or may not have run. Check the destination before you replay it.",
};
/** A replay can reopen any delivery, so even a finished one is looked at again. */
const REFRESH = 2000;

export function eventPage({ id, signal, reload }) {
  const [page, deliveries, trouble] = [h("div.stack", h("p.dim", "Loading…")), h("div.stack"), h("div.stack")];
  const viewer = h("div.stack");
  if (!isOurId(id)) return notFound(id);

  function showDeliveries(event) {
    const cards = Object.entries(event.deliveries).map(([name, delivery]) => deliveryCard(event, name, delivery, refresh));
    refill(deliveries, cards.length ? cards : empty("No destination wanted it", "No destination's `sources` and `types` took it when it arrived."),
      copiesCard(event, viewer, refresh), occurrencesCard(event));
  }
  async function refresh() {
    try {
      showDeliveries(await get(`events/${id}`));
      refill(trouble);
    } catch (error) {
      refill(trouble, notice("bad", h("strong", "This may be out of date. "), prose(error.message)));
    }
  }
  async function keepFresh() {
    if (signal.aborted) return;
    if (!document.hidden) await refresh();
    setTimeout(keepFresh, REFRESH);
  }

  get(`events/${id}`).then((event) => {
    showDeliveries(event);
    const isStored = event.body_bytes !== null;
    const body = isStored ? bodyCard(id) : empty("The body is no longer stored", "It was erased, or purged after `nats.retention`.");
    const eraser = action("Erase", () => erase(id), reload, "danger.end");
    fill(page,
      h("div.row", h("h1", visible(event.type ?? "Event")), eraser),
      trouble,
      h("section.card", identity(event)),
      h("div.pair", deliveries, h("div.stack", fill(viewer, body), event.headers.length > 0 && headersCard(event))));
    setTimeout(keepFresh, REFRESH);
  }, (error) => fill(page, error.status === 404 ? notFound(id) : failure(error, reload)));
  return page;
}

function notFound(id) {
  const search = h("a", { href: `#/events${query({ provider_id: id })}` }, "Search for it as a provider's id");
  return empty("No such event", "It never arrived, was purged or erased, or is far back in a queue.", search);
}

function identity(event) {
  const code = (text) => text && h("code", visible(text));
  return facts([
    ["Provider's id", code(event.provider_id)],
    ["Our id", code(event.id)],
    ["Source", event.source && h("a", { href: `#/events${query({ source: event.source })}` }, event.source)],
    ["Received", event.received_at && [time(event.received_at), " UTC"]],
    ["Path suffix", code(event.path_suffix)],
    ["Query", code(event.query)],
  ]);
}

function headersCard({ headers }) {
  const pairs = headers.map(([name, value]) => [h("code", name), h("code", visible(value))]);
  return h("section.card.stack", h("h2", "Headers"), facts(pairs));
}

function deliveryCard(event, name, delivery, refresh) {
  const [id, { body_bytes }] = [event.occurrence ?? event.id, event];
  const { state, reason, attempts, result } = delivery;
  const meaning = MEANINGS[reason ?? state];
  const buttons = body_bytes !== null && [
    ["DEAD", "DISCARDED"].includes(state) && action("Replay", () => replayOne(name, id, reason), refresh, "primary"),
    state === "DEAD" && action("Discard", () => discard(name, id), refresh, "danger"),
    ["COMPLETED", "EXPIRED"].includes(state) && action("Run again", () => runAgain(name, id), refresh),
  ];
  return h("section.card.stack", { "data-destination": name },
    h("div.row", h("h2", name), statePill(state), attempts > 0 && h("span.dim", counted(attempts, "attempt")), h("div.row.end", buttons)),
    meaning && notice(toneOf(state), meaning),
    delivery.restored && notice("", "Redis lost its data, so this record was restored from the streams."),
    timeline(delivery),
    result?.output && h("div.stack.tight", h("p.dim", "Its last answer"), h("pre", visible(result.output))));
}

function timeline({ state, restored, attempts, history, error, result, changed_at, next_attempt_at }) {
  const step = (tone, title, at, detail) =>
    h(`li.${tone}`, h("div.row", h("strong", title), at && h("span.dim.end", time(at))), detail && h("code.dim", visible(detail)));
  const steps = [
    ...history.map((failed) => step("bad", `Attempt ${failed.attempt} failed`, failed.at, failed.error)),
    !history.length && error && step("bad", "The last attempt failed", null, error),
    state === "FAILED" && step("warn", "Next attempt", next_attempt_at),
    state === "PROCESSING" && step("busy", `Attempt ${attempts} began`, changed_at),
    state === "COMPLETED" && !restored && step("good", `Attempt ${attempts} succeeded`, changed_at, Number.isInteger(result?.status) && `status ${result.status}`),
    state === "DISCARDED" && step("", "Discarded", changed_at),
  ].filter(Boolean);
  return steps.length > 0 && h("ol.attempts", steps);
}
