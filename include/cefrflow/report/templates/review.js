// The review page. It moves on at once, and the outbox saves behind it.
const queue = document.querySelector(".queue");
const texts = () => [...queue.querySelectorAll(".text")];
const outbox = new Outbox(queue.dataset.save, queue.dataset.reviewer, showOutbox);
const typing = new Typing(decide, (text, words) => say(text, "typing", words));
const LEAST_IN_VIEW = 50;
let current;
let whenSaved; // the page to go to
let searched; // what the results on the page were found by

function say(text, state, words) {
  text.dataset.state = state;
  text.querySelector("output").textContent = words;
}

function showOutbox(ended) {
  const textOf = (review) => texts().find((text) => text.dataset.id === review.id);
  if (ended) showOutcome(textOf(ended.review), ended);
  for (const review of outbox.waiting) {
    const [text, what] = [textOf(review), review.reviewed_label ?? "the withdrawal"];
    if (!text) continue;
    text.dataset.label = review.reviewed_label ?? "";
    say(text, outbox.fault ? "failed" : "saving", outbox.fault ? `Not saved yet: ${what}` : `Saving ${what}…`);
  }
  const unsaved = queue.querySelector(".unsaved");
  unsaved.hidden = !outbox.fault;
  unsaved.firstElementChild.textContent = `Not saved yet: ${outbox.waiting.length}. ${outbox.fault} This browser keeps trying.`;
  if (whenSaved && !outbox.waiting.length) location.assign(whenSaved);
}

function showOutcome(text, { review, outcome }) {
  if (outcome instanceof Error) {
    const refused = queue.querySelector(".refused");
    [refused.hidden, refused.textContent, whenSaved] = [false, `A review was not saved. ${outcome.message}`, null];
    return text && say(text, "failed", `Not saved. ${outcome.message}`);
  }
  queue.querySelector(".standing").replaceWith(outcome.querySelector(".standing"));
  if (!text) return;
  text.querySelector(".judge").replaceWith(outcome.querySelector(".judge"));
  delete text.dataset.drawn;
  const [label, guess] = [review.reviewed_label, text.querySelector(".guess")?.value];
  if (label === null) say(text, "withdrawn", "Withdrawn");
  else if (review.drawn || !guess) say(text, "saved", `Saved ${label}`);
  else say(text, "saved", label === guess ? `Confirmed ${label}` : `Corrected to ${label}`);
}

function save(text, label, wasHidden = "drawn" in text.dataset) {
  const { id, wording } = text.dataset;
  const seen = wasHidden ? undefined : text.querySelector(".guess")?.value;
  outbox.add({ id, wording, reviewed_label: label, model_grade: seen, drawn: wasHidden });
}

function decide(text, label, wasHidden) {
  save(text, label, wasHidden);
  if (text !== current) return;
  const next = texts()[texts().indexOf(text) + 1];
  if (next) moveTo(next);
  else queue.querySelector(".more")?.focus();
}

function moveTo(text, scroll = true) {
  if (!text) return;
  current = text;
  for (const each of texts()) each.classList.toggle("current", each === current);
  current.focus({ preventScroll: true });
  if (scroll) current.scrollIntoView({ block: "nearest" });
}

// Its words, and not just its card. Airflow's own page may have scrolled part of this frame away.
function isInView(text) {
  const words = document.createRange();
  words.selectNodeContents(text.querySelector("blockquote"));
  const box = words.getBoundingClientRect();
  const frameTop = window.frameElement?.getBoundingClientRect().top ?? 0;
  const end = window.frameElement ? Math.min(innerHeight, parent.innerHeight - frameTop) : innerHeight;
  return Math.min(box.bottom, end) - Math.max(box.top, 0, -frameTop) >= Math.min(LEAST_IN_VIEW, box.height / 2);
}

function step(by) {
  typing.finish();
  moveTo(texts()[texts().indexOf(current) + by]);
}

// Straight after a review the page has moved on, so it is the text before that is meant.
function withdraw() {
  if (typing.finish({ isDropped: true })) return;
  const before = texts()[texts().indexOf(current) - 1];
  if (!current.dataset.label && before?.dataset.label) moveTo(before);
  if (current.dataset.label) save(current, null);
}

// Whether it had a use for the key.
function act({ key, repeat, target }) {
  const moves = { ArrowDown: 1, ArrowUp: -1 };
  if (!(key in moves || key === "Enter" || key === "Backspace" || /^[\w.,]$/.test(key))) return false;
  if (key === "Enter" && target.closest("a, button")) return typing.press(key);
  if (!isInView(current)) {
    typing.finish();
    moveTo(texts().find(isInView), false);
  } else if (key in moves) step(moves[key]);
  else if (repeat) return true; // a key held down must not grade texts that nobody has read
  else if (key === "Backspace") withdraw();
  else if (typing.press(key, () => current)) return true;
  else if (key !== "Enter") return false;
  else if (current.querySelector(".guess")) decide(current, current.querySelector(".guess").value);
  else say(current, "typing", "Give this one a grade");
  return true;
}

function goWhenSaved(url) {
  typing.finish();
  whenSaved = url;
  showOutbox();
}

function nextPage(button) {
  if (button.dataset.skip) return search({ ...searched, skip: Number(button.dataset.skip) });
  const left = texts().filter((text) => !text.dataset.label).length;
  goWhenSaved(button.dataset.next ?? button.dataset.show + (left + Number(button.dataset.count)));
}

async function search(terms) {
  const results = queue.querySelector(".results");
  typing.finish();
  results.ariaBusy = true;
  try {
    results.replaceWith((await ask("POST", queue.querySelector("form").action, terms)).querySelector(".results"));
    [searched, current] = [terms, undefined];
    moveTo(texts()[0]);
    showOutbox();
  } catch (error) {
    results.ariaBusy = false;
    results.textContent = error.message;
  }
}

async function calibrate(button) {
  button.disabled = true;
  try {
    await ask(button.dataset.calibrate, queue.dataset.calibration);
    goWhenSaved(location.href);
  } catch (error) {
    button.replaceWith(error.message);
  }
}

document.addEventListener("keydown", (event) => {
  const isElsewhere = event.ctrlKey || event.metaKey || event.altKey || event.target.closest("form");
  if (current?.isConnected && !isElsewhere && !whenSaved && act(event)) event.preventDefault();
});

queue.addEventListener("click", ({ target, detail }) => {
  const [text, button] = [target.closest(".text"), target.closest("button")];
  if (detail > 1) return; // the rest of a double click, which may have landed on something else by now
  typing.finish();
  moveTo(text, false);
  // A click scrolls nothing, so the pointer stays over the same text.
  if (button?.matches("[data-key]")) save(text, button.value);
  if (button?.matches(".withdraw")) save(text, null);
  if (button?.matches(".more")) nextPage(button);
  if (button?.matches(".retry")) outbox.send();
  if (button?.matches("[data-calibrate]")) calibrate(button);
});

queue.addEventListener("submit", (event) => {
  event.preventDefault();
  search(Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value)));
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (link) typing.finish();
  if (!link || !outbox.waiting.length || outbox.fault) return;
  event.preventDefault();
  goWhenSaved(link.href);
});

window.addEventListener("pagehide", () => typing.finish());
window.addEventListener("beforeunload", (event) => outbox.waiting.length && event.preventDefault());
moveTo(texts()[0], false);
showOutbox();
outbox.send();
