// Saves reviews in order. One that fails is tried again until it is in, even after the page is loaded anew.
const LONGEST_PAUSE = 15_000;

class Outbox {
  #isSending = false;
  #timer;
  #failures = 0;
  fault = "";

  constructor(url, reviewer, onChange) {
    Object.assign(this, { url, key: `${url} ${reviewer}`, onChange });
    this.waiting = JSON.parse(sessionStorage.getItem(this.key) ?? "[]");
  }

  add(review) {
    this.waiting.push(review);
    this.#note();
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
    const review = this.waiting[0];
    const outcome = await ask("POST", this.url, review).catch((error) => error);
    const isOver = !(outcome instanceof Error) || outcome.isFinal;
    this.fault = isOver ? "" : outcome.message;
    this.#failures = isOver ? 0 : this.#failures + 1;
    if (isOver) this.waiting.shift();
    else this.#timer = setTimeout(() => this.send(), Math.min(500 * 2 ** this.#failures, LONGEST_PAUSE));
    this.#note(isOver && { review, outcome });
    return isOver;
  }

  #note(ended) {
    sessionStorage.setItem(this.key, JSON.stringify(this.waiting));
    this.onChange(ended);
  }
}

