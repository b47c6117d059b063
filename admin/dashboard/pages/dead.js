// Dead letters, to replay or discard one by one or a destination at a time.

import { query } from "../api.js";
import { h, refill } from "../dom.js";
import { number } from "../format.js";
import { lag } from "../lag.js";
import { discard, replayDead, replayOne } from "../repairs.js";
import { action, empty, eventLink, foreign, listing, time } from "../widgets.js";

export function deadPage({ filters: { destination }, signal, reload }) {
  const [chips, bulk] = [h("div.row"), h("div.row.end")];
  // A bulk replay can outlast the visit to this page.
  const changed = () => lag.look().then(() => signal.aborted || reload());
  const chip = (name, label) =>
    h("a.chip", { href: `#/dead${query({ destination: name })}`, "aria-current": name === destination && "true" }, label);

  lag.follow(() => {
    const affected = lag.latest?.destinations.filter(({ dead }) => dead) ?? [];
    const chosen = destination ?? (affected.length === 1 && affected[0].name);
    const hasLetters = affected.some(({ name }) => name === chosen);
    refill(chips, (destination || affected.length > 0) && chip(undefined, "All"),
      affected.map(({ name, dead }) => chip(name, `${name} · ${number(dead)}`)));
    refill(bulk, hasLetters && [
      action(`Replay all to ${chosen}`, () => replayDead(chosen), changed, "primary"),
      action("Discard all", () => discard(chosen), changed, "danger"),
    ]);
  }, signal);

  const columns = {
    Event: (letter) => h("div", eventLink(letter), h("div.dim", foreign(letter.type))),
    Destination: (letter) => letter.destination,
    "Received, UTC": (letter) => time(letter.received_at),
    Reason: (letter) => h("div", h(`span.pill.${letter.reason === "unknown" ? "warn" : "bad"}`, letter.reason)),
    Attempts: (letter) => number(letter.attempts),
    "Last error": (letter) => foreign(letter.error),
    "": (letter) => h("div.row",
      action("Replay", () => replayOne(letter.destination, letter.occurrence ?? letter.id, letter.reason), changed),
      action("Discard", () => discard(letter.destination, letter.occurrence ?? letter.id), changed, "danger")),
  };
  const nothing = empty("No dead letters", "An event that is refused, or runs out of attempts, waits here until you replay or discard it.");
  return h("div.stack", h("h1", "Dead letters"), h("div.row", chips, bulk), listing("dead", { destination }, columns, nothing));
}
