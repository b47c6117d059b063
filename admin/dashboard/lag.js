// Keeps looking at the lag, whichever page is open, and remembers the last ten minutes.

import { get } from "./api.js";

const EVERY = 1000;
const KEPT = 600_000;
/** Long enough to smooth out a burst, and short enough to show a change within seconds. */
const RATE_SPAN = 15_000;

/** Sends "change" after each look, whether or not it worked. */
class Lag extends EventTarget {
  /** Oldest first. Each is what the API gave, with the time `at` which it did. */
  looks = [];
  error = null;

  get latest() {
    return this.looks.at(-1);
  }

  async look() {
    try {
      const look = { ...(await get("lag")), at: Date.now() };
      this.looks = [...this.looks.filter(({ at }) => look.at - at < KEPT), look];
      this.error = null;
    } catch (error) {
      this.error = error;
    }
    this.dispatchEvent(new Event("change"));
  }

  async watch() {
    for (;;) {
      if (!document.hidden) await this.look();
      await new Promise((resolve) => setTimeout(resolve, EVERY));
    }
  }

  /** Calls `show` now and after each look, until `signal` says that the page is left. */
  follow(show, signal) {
    this.addEventListener("change", show, { signal });
    show();
  }

  /** How much `count` of a look grows in a second, or NaN if it is too early to say. */
  rate(count) {
    const [first, last] = [this.looks.find(({ at }) => this.latest.at - at < RATE_SPAN), this.latest];
    return ((count(last) - count(first)) * 1000) / (last.at - first.at);
  }
}

export const lag = new Lag();
