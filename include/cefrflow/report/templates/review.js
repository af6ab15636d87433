// One key for each review. The page moves on at once, and saves in order behind it.
const queue = document.querySelector(".queue");
const texts = [...queue.querySelectorAll(".text")];
let current = 0;
let saving = Promise.resolve();
let unsaved = 0;
let leaving = false; // keys pressed now were meant for texts that are not shown yet

async function send(row, label) {
  const { id, wording, grade } = row.dataset;
  const response = await fetch(queue.dataset.save, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Requested-With": "cefrflow" },
    body: JSON.stringify({ id, wording, reviewed_label: label, model_grade: grade }),
  });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
}

function say(row, state, words) {
  row.dataset.state = state;
  row.querySelector("output").textContent = words;
}

function save(row, label) {
  say(row, "saving", "Saving…");
  unsaved++;
  saving = saving.then(async () => {
    try {
      await send(row, label);
      row.dataset.label = label ?? "";
      for (const button of row.querySelectorAll("[data-key]")) button.ariaPressed = button.value === label;
      if (label === null) say(row, "withdrawn", "Withdrawn");
      else say(row, "saved", label === row.dataset.grade ? `Confirmed ${label}` : `Corrected to ${label}`);
    } catch (error) {
      say(row, "failed", `Not saved. ${error.message}`);
    }
    unsaved--;
  });
}

function moveTo(number, scroll = true) {
  current = Math.max(0, Math.min(number, texts.length - 1));
  texts.forEach((text, place) => text.classList.toggle("current", place === current));
  texts[current].focus({ preventScroll: true });
  if (scroll) texts[current].scrollIntoView({ block: "nearest" });
}

async function loadMore() {
  leaving = true;
  await saving;
  const skipped = texts.filter((text) => !text.dataset.label).length;
  location.assign(queue.dataset.next + (Number(queue.dataset.skipped) + skipped));
}

async function decide(label) {
  save(texts[current], label);
  if (current < texts.length - 1) return moveTo(current + 1);
  leaving = true;
  await saving;
  const failed = texts.findIndex((text) => text.dataset.state === "failed");
  if (failed < 0) return loadMore();
  leaving = false;
  moveTo(failed);
}

// Straight after a review the page has moved on, so it is the text before that is meant.
function withdraw() {
  const reviewed = (text) => text && (text.dataset.label || text.dataset.state === "saving");
  if (!reviewed(texts[current]) && reviewed(texts[current - 1])) moveTo(current - 1);
  if (reviewed(texts[current])) save(texts[current], null);
}

function actionFor(event) {
  const moves = { ArrowDown: () => moveTo(current + 1), ArrowUp: () => moveTo(current - 1) };
  if (event.key in moves) return moves[event.key];
  if (event.repeat) return null; // a key held down must not grade texts that nobody has read
  if (event.key === "Backspace") return withdraw;
  if (event.key === "Enter") return event.target.closest("a, button") ? null : () => decide(texts[current].dataset.grade);
  const button = [...texts[current].querySelectorAll("[data-key]")].find((b) => b.dataset.key === event.key.toLowerCase());
  return button && (() => decide(button.value));
}

document.addEventListener("keydown", (event) => {
  const action = texts.length && !(leaving || event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

queue.addEventListener("click", ({ target }) => {
  if (target.closest(".more")) return loadMore();
  if (target.closest(".withdraw")) return save(target.closest("tr"), null);
  const text = target.closest(".text");
  if (text) moveTo(texts.indexOf(text), false);
  const button = target.closest("[data-key]");
  if (button) decide(button.value);
});

window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
if (texts.length) moveTo(0, false);
