// Saves reviews in order. One that fails is tried again until it is in, if need be on a later visit.
const LONGEST_PAUSE = 15_000;

class Outbox {
  #waiting;
  #stamp = 0;
  #isSending = false;
  #timer;
  #failures = 0;
  fault = "";

  constructor(url, reviewer, onChange) {
    Object.assign(this, { url, prefix: JSON.stringify([url, reviewer]), onChange });
    // Each has its own key, so that two tabs cannot overwrite each other's.
    const kept = Object.keys(localStorage).filter((key) => key.startsWith(this.prefix));
    this.#waiting = new Map(kept.sort().map((key) => [key, JSON.parse(localStorage.getItem(key))]));
  }

  get waiting() {
    return [...this.#waiting.values()];
  }

  add(review) {
    const key = this.prefix + (this.#stamp = Math.max(Date.now(), this.#stamp + 1));
    this.#waiting.set(key, review);
    localStorage.setItem(key, JSON.stringify(review));
    this.onChange();
    this.send();
  }

  async send() {
    if (this.#isSending) return;
    this.#isSending = true;
    clearTimeout(this.#timer);
    while (this.waiting.length && (await this.#sendFirst()));
    this.#isSending = false;
  }

  async #sendFirst() {
    const [[key, review]] = this.#waiting;
    const outcome = await ask("POST", this.url, review).catch((error) => error);
    const isOver = !(outcome instanceof Error) || outcome.isFinal;
    this.fault = isOver ? "" : outcome.message;
    this.#failures = isOver ? 0 : this.#failures + 1;
    if (isOver) {
      this.#waiting.delete(key);
      localStorage.removeItem(key);
    } else this.#timer = setTimeout(() => this.send(), Math.min(500 * 2 ** this.#failures, LONGEST_PAUSE));
    this.onChange(isOver && { review, outcome });
    return isOver;
  }
}

