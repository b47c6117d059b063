// The pieces that several pages share.

import { get, query, session } from "./api.js";
import { fill, h } from "./dom.js";
import { moment, visible } from "./format.js";

const TONES = { COMPLETED: "good", PROCESSING: "busy", PENDING: "busy", FAILED: "warn", DEAD: "bad" };

export const toneOf = (state) => TONES[state] ?? "";

export const statePill = (state, prefix = "") => h(`span.pill.${toneOf(state)}`, prefix + state.toLowerCase());

/** Text in which backticks mark code. */
export const prose = (text) => visible(text).split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const notice = (tone, ...children) => h(`p.notice.${tone}`, children);

export const foreign = (text) => (text === null ? h("span.dim", "–") : h("span", visible(text)));

export function time(at) {
  return at ? h("time", { datetime: at, title: new Date(at).toString() }, moment(at)) : foreign(null);
}

export function eventLink({ id, occurrence, provider_id }) {
  return h("a", { href: `#/events/${occurrence ?? id}` }, h("code", provider_id ? visible(provider_id) : `${id.slice(0, 16)}…`));
}

export function empty(title, advice, ...more) {
  return h("section.card.empty", h("h2", title), h("p", prose(advice)), more);
}

export function failure(error, tryAgain) {
  const again = h("button", { onclick: tryAgain }, "Try again");
  return h("section.card.empty.bad", { role: "alert" }, h("h2", "Cannot load this"), h("p", prose(error.message)), again);
}

/** Pairs of label and value. One with no value is left out. */
export function facts(pairs) {
  return h("dl.facts", pairs.map(([label, value]) => (value ? [h("dt", label), h("dd", value)] : null)));
}

/** An error stays until it is clicked. */
export function toast(tone, text) {
  const element = h(`p.notice.${tone}`, { onclick: () => element.remove() }, prose(text));
  document.getElementById("toasts").append(element);
  if (tone !== "bad") setTimeout(() => element.remove(), 8000);
}

/** Resolves to whether the person agreed. */
export function confirm(title, explanation, verb) {
  const dialog = h("dialog.card", { "aria-label": title });
  const cancel = h("button.end", { onclick: () => dialog.close(), autofocus: "" }, "Cancel");
  const agree = h("button.primary", { onclick: () => dialog.close("yes") }, verb);
  fill(dialog, h("div.stack", h("h2", title), h("p.dim", prose(explanation)), h("div.row", cancel, agree)));
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** A button that changes something, or nothing under the read token. `act` gives what to report, if anything. */
export function action(label, act, afterwards, style = "") {
  const onclick = async ({ currentTarget: button }) => {
    button.disabled = true;
    try {
      const report = await act();
      if (!report) return;
      toast("good", report);
      await afterwards();
    } catch (error) {
      toast("bad", error.message);
    } finally {
      button.disabled = false;
    }
  };
  return session.mayChange && h(`button.${style}`, { onclick }, label);
}

/** One of the API's lists, as a table that grows a page at a time. `columns` maps a heading to its cell. */
export function listing(path, filters, columns, whenEmpty) {
  const [rows, status] = [h("tbody"), h("div.stack")];
  const headings = h("tr", Object.keys(columns).map((heading) => h("th", heading)));
  const table = h("div.card", { hidden: "" }, h("table", h("thead", headings), rows));
  const cells = (item) => Object.entries(columns).map(([label, cell]) => h("td", { "data-label": label }, cell(item)));

  async function load(cursor) {
    fill(status, h("p.dim", "Loading…"));
    try {
      const { items, next } = await get(path + query({ ...filters, cursor }));
      rows.append(...items.map((item) => h("tr", cells(item))));
      table.hidden = !rows.hasChildNodes();
      const older = next && h("button", { onclick: () => load(next) }, "Look further back");
      if (!table.hidden) fill(status, older && h("div.row", older));
      else if (older) fill(status, empty("Nothing so far", "One request reads only part of a long stream.", older));
      else fill(status, whenEmpty);
    } catch (error) {
      fill(status, failure(error, () => load(cursor)));
    }
  }
  load();
  return h("div.stack", table, status);
}
