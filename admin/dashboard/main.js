// Logs in, then shows the page that the address's fragment names.

import { session } from "./api.js";
import { fill } from "./dom.js";
import { number } from "./format.js";
import { lag } from "./lag.js";
import { deadPage } from "./pages/dead.js";
import { eventPage } from "./pages/event.js";
import { eventsPage } from "./pages/events.js";
import { loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { empty } from "./widgets.js";

const find = (selector) => document.querySelector(selector);
let visit = new AbortController();

function route() {
  visit.abort();
  visit = new AbortController();
  const [path, ...search] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id] = path.split("/");
  const context = { id, filters: Object.fromEntries(new URLSearchParams(search.join("?"))), signal: visit.signal, reload: route };
  const pages = new Map([["", overviewPage], ["events", id ? eventPage : eventsPage], ["dead", deadPage]]);
  fill(find("main"), pages.get(section)?.(context) ?? empty("There is no such page", "Pick one above."));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
}

function showDeadCount() {
  const dead = lag.latest?.destinations.reduce((sum, destination) => sum + destination.dead, 0);
  fill(find("#dead-count"), number(dead)).hidden = !dead;
}

/** The token in the link that `hookonce dev` prints. It must not stay in the address bar or the history. */
function takeLinkedToken() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) history.replaceState(null, "", "#/");
  return token;
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith("#token=")) return location.reload();
  if (!session.role) return;
  route();
  scrollTo(0, 0);
});

const token = takeLinkedToken() ?? session.token;
const refusal = token && (await session.logIn(token).catch((error) => error));
if (!session.role) await new Promise((done) => fill(find("main"), loginPage(refusal, done)));

find("header").hidden = false;
find("#read-only").hidden = session.mayChange;
find("#log-out").addEventListener("click", () => session.logOut());
lag.follow(showDeadCount);
lag.watch();
route();
