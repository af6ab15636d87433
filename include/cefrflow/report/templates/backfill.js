// Picks days on the calendar, and starts and cancels backfills. A day is text throughout, so no time zone can move it.
let awaitsSecondDay = false;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function showPicked() {
  const picker = document.querySelector(".picker");
  if (!picker) return;
  const [first, last] = [...picker.querySelectorAll("input")].map((input) => input.value);
  const isRange = Boolean(first && last) && first <= last;
  const isPicked = (day) => isRange && first <= day && day <= last;
  for (const cell of document.querySelectorAll(".months [data-day]")) cell.classList.toggle("picked", isPicked(cell.dataset.day));
  const days = Object.entries(JSON.parse(picker.dataset.days)).filter(([day]) => isPicked(day));
  const [done, pending, rejected] = [0, 1, 2].map((place) => days.reduce((sum, [, counts]) => sum + counts[place], 0));
  const said = `${counted(done + pending, "text")}, ${pending.toLocaleString("en")} of them pending, and ${counted(rejected, "reject")}`;
  picker.querySelector(".picked-days").textContent = isRange ? said : first && last ? "The first day is after the last." : "Pick a day above, or two for a range.";
  const button = picker.querySelector("button");
  if (!button) return;
  button.disabled = !isRange;
  button.textContent = isRange ? `Redo these days: ${counted(done + pending, "text")}` : "Redo these days";
  button.dataset.body = JSON.stringify({ first_day: first, last_day: last, recompute: true });
}

function pick(day) {
  const [first, last] = document.querySelectorAll(".picker input");
  if (!first) return;
  [first.value, last.value] = awaitsSecondDay && first.value ? [first.value, day].sort() : [day, day];
  awaitsSecondDay = !awaitsSecondDay;
  showPicked();
}

async function press(button) {
  const { method, url, body } = button.dataset;
  const fault = button.closest(".card").querySelector("output.bad");
  button.disabled = true;
  fault.textContent = "";
  try {
    await ask(method, url, body && JSON.parse(body));
    await refreshNow();
    document.querySelector(".progress")?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    fault.textContent = error.message;
  }
  button.disabled = false;
}

document.addEventListener("click", ({ target, detail }) => {
  const [cell, button] = [target.closest(".months [data-day]"), target.closest("button[data-url]")];
  if (cell) pick(cell.dataset.day);
  if (button && detail < 2) press(button);
});
document.addEventListener("input", showPicked);
document.addEventListener("refreshed", showPicked);
showPicked();
