// Turns keys into grades. "6.5" and "B1" are each one grade, however fast or slowly they are typed.
const WHOLE_BAND_WAITS = 900;
const ENTER_BELONGS_TO_IT = 1000;

class Typing {
  #entry = null; // the text and the keys so far
  #last = null; // the entry that gave the last grade
  #timer;
  #endedAt = -Infinity;

  constructor(decide, say) {
    Object.assign(this, { decide, say });
  }

  // Whether it had a use for the key.
  press(key, currentText) {
    key = key === "," ? "." : key.toLowerCase();
    if (key === "enter") return this.finish() || performance.now() - this.#endedAt < ENTER_BELONGS_TO_IT;
    if (key.length > 1) return false;
    if (this.#entry && this.#goOn(key)) return true;
    // A decimal point that comes late still belongs to the band before it.
    if (key === "." && /^\d$/.test(this.#last?.keys)) return this.#begin({ ...this.#last, keys: `${this.#last.keys}.` });
    const text = currentText(); // only now, since ending an entry moves on
    const entry = { text, keys: key, wasHidden: "drawn" in text.dataset };
    this.#last = null;
    if (key === "." || this.#matches(entry).length) return this.#begin(entry);
    const shortcut = this.#shortcut(entry);
    if (shortcut) this.decide(entry.text, shortcut.value);
    return Boolean(shortcut);
  }

  // Ends the entry, if there is one. Half a grade is dropped.
  finish({ isDropped = false } = {}) {
    const entry = this.#entry;
    if (entry) this.#end(entry, isDropped ? null : this.#shortcut(entry));
    else this.#last = null; // the teacher has done something else since, so no decimal point belongs to it
    return Boolean(entry);
  }

  #goOn(key) {
    const entry = { ...this.#entry, keys: this.#entry.keys + key };
    const matches = this.#matches(entry);
    const exact = matches.find((button) => button.value.length === entry.keys.length);
    if (matches.length && !exact) return this.#begin(entry);
    if (!exact && this.#shortcut(this.#entry)) return !this.finish(); // the key is for the next text
    this.#end(entry, exact);
    return true;
  }

  #begin(entry) {
    clearTimeout(this.#timer);
    this.#entry = entry;
    this.say(entry.text, `${entry.keys.toUpperCase()}…`);
    if (this.#shortcut(entry)) this.#timer = setTimeout(() => this.finish(), WHOLE_BAND_WAITS);
    return true;
  }

  #end(entry, button) {
    clearTimeout(this.#timer);
    [this.#entry, this.#last, this.#endedAt] = [null, button && entry, performance.now()];
    if (button) this.decide(entry.text, button.value, entry.wasHidden);
    else this.say(entry.text, `${entry.keys.toUpperCase()} is no grade`);
  }

  #matches({ text, keys }) {
    return [...text.querySelectorAll("[data-key]")].filter((button) => button.value.toLowerCase().startsWith(keys));
  }

  #shortcut({ text, keys }) {
    return [...text.querySelectorAll("[data-key]")].find((button) => button.dataset.key === keys);
  }
}

