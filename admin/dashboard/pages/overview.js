// What is behind, why, and whether it is catching up.

import { call } from "../api.js";
import { chart } from "../chart.js";
import { fill, h, refill } from "../dom.js";
import { bytes, counted, duration, number, visible } from "../format.js";
import { lag } from "../lag.js";
import { action, empty, failure, notice, prose } from "../widgets.js";

const unfinished = (destination) => destination && destination.queued + destination.retrying;
const named = (name, look) => look.destinations.find((destination) => destination.name === name);

export function overviewPage({ signal }) {
  const [notices, totals, grid] = [h("div.stack", { role: "status" }), h("div.stack"), h("div.pair")];
  const cards = new Map();

  lag.follow(() => {
    refill(notices, troubles());
    if (!lag.latest) return;
    refill(totals, tiles(lag.latest));
    const names = lag.latest.destinations.map(({ name }) => name);
    if (names.join() !== [...cards.keys()].join()) {
      cards.clear();
      names.forEach((name) => cards.set(name, destinationCard(name)));
      fill(grid, [...cards.values()].map((card) => card.element));
    }
    cards.forEach((card) => card.update());
  }, signal);
  return h("div.stack", h("h1", "Overview"), notices, totals, grid);
}

function troubles() {
  const { latest, error } = lag;
  if (!latest) return error ? failure(error, () => lag.look()) : h("p.dim", "Loading…");
  if (error) {
    const age = duration((Date.now() - latest.at) / 1000);
    return notice("bad", h("strong", `These figures are ${age} old. `), prose(error.message));
  }
  if (!latest.destinations.length) {
    return empty("No destinations yet", "Add a `[destinations.NAME]` table to the config, and restart.");
  }
  if (latest.destinations.some(({ workers }) => workers === null)) {
    return notice("bad", h("strong", "Redis is unreachable, so nothing can run. "), "The counts are from NATS, and hold.");
  }
  return !latest.stream.received && notice("busy", prose("No event has arrived yet. Send one with `hookonce send SOURCE`."));
}

function tiles({ destinations, stream }) {
  const sum = (count) => destinations.reduce((total, destination) => total + count(destination), 0);
  const [waiting, dead] = [sum(unfinished), sum((destination) => destination.dead)];
  const oldest = Math.max(...destinations.map((destination) => destination.oldest_age_seconds));
  const arrivals = lag.rate((look) => look.stream.received);
  const fullness = stream.max_bytes > 0 ? stream.bytes / stream.max_bytes : 0;
  const tile = (label, value, detail, tone = "") =>
    h("div.card.figure", h("dt", label), h(`dd.value.${tone}`, value), h("dd.dim", detail));
  return h("dl.tiles",
    tile("Waiting", number(waiting), waiting ? `the oldest for ${duration(oldest)}` : "all caught up"),
    tile("Arriving", arrivals >= 0 ? `${arrivals.toFixed(1)}/s` : "–", `${counted(stream.messages, "event")} stored`),
    tile("Dead letters", number(dead), dead ? h("a", { href: "#/dead" }, "review and replay") : "none to review", dead ? "bad" : ""),
    tile("Storage", `${Math.floor(fullness * 100)}%`, `${bytes(stream.bytes)} of ${bytes(stream.max_bytes)}`, fullness > 0.9 ? "bad" : ""));
}

/** Its parts are refreshed one by one, so that a button stays put under the pointer. */
function destinationCard(name) {
  const [title, buttons, advice] = [h("div.row"), h("div.row.end"), h("div.stack")];
  const [figures, graph] = [h("dl.figures"), h("div")];
  const control = (label, verb, report, style) =>
    action(label, () => call("POST", `destinations/${name}/${verb}`).then(() => report), () => lag.look(), style);
  const figure = (label, value, key, tone = "") =>
    h("div.figure", h(key ? `dt.key.${key}` : "dt", label), h(`dd.value.${tone}`, { "data-figure": label }, value));

  function update() {
    const now = named(name, lag.latest);
    const [word, tone, why] = status(now);
    refill(title, h("h2", name), h(`span.pill.${tone}`, word));
    refill(buttons,
      now.retrying > 0 && !now.paused && control("Retry now", "retry", `Every waiting retry of ${name} is due now.`),
      now.paused ? control("Resume", "resume", `Resumed ${name}.`, "primary") : control("Pause", "pause", `Paused ${name}.`));
    refill(figures,
      figure("Queued", number(now.queued), "queued"),
      figure("Retrying", number(now.retrying), "retrying"),
      figure("Running", number(now.running)),
      figure("Dead", now.dead ? h("a", { href: `#/dead?destination=${name}` }, number(now.dead)) : "0", null, now.dead ? "bad" : ""),
      figure("Oldest", unfinished(now) ? duration(now.oldest_age_seconds) : "–"));
    const points = lag.looks.map((look) => ({ at: look.at, ...named(name, look) })).filter((point) => point.name);
    fill(graph, chart(points, trend(now)));
    refill(advice, why && notice(tone, why));
  }
  const element = h("section.card.stack", { "data-destination": name }, h("div.row", title, buttons), figures, graph, advice);
  return { element, update };
}

/** A word, its tone, and the reason for it. */
function status({ orphaned, paused, workers, down, last_error, retrying }) {
  const error = last_error && ["Last error: ", h("code", visible(last_error))];
  if (orphaned) return ["orphaned", "warn", prose("The config no longer names it. Put it back, or run `hookonce prune`.")];
  if (paused) return ["paused", "warn", "Its events are stored, and wait until it is resumed."];
  if (workers === null) return ["unknown", ""];
  if (workers === 0) return ["no worker", "bad", prose("Its events are stored, and wait. Start `hookonce-worker`.")];
  if (down) return ["down", "bad", ["Workers probe it, and carry on when it answers. ", error]];
  return error && retrying ? ["failing", "warn", error] : ["ok", "good"];
}

function trend(now) {
  const change = lag.rate((look) => unfinished(named(now.name, look)));
  if (!unfinished(now) || Number.isNaN(change)) return "";
  if (change < 0) return `drains in ${duration(Math.ceil(unfinished(now) / -change))}`;
  return change > 0 ? `growing by ${change.toFixed(1)}/s` : "not draining";
}
