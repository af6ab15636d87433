// Follows Airflow's theme, and keeps a live page up to date.
const SECONDS = { soon: 3, later: 30 };
const airflow = window.frameElement?.ownerDocument.documentElement;
let timer;

function fitIntoAirflow() {
  document.documentElement.style.colorScheme = airflow.classList.contains("dark") ? "dark" : "light";
  // Airflow's frame may not open another site. The publish task's own link does.
  for (const link of document.querySelectorAll("a.outside")) link.removeAttribute("href");
}

// What the reader has opened, scrolled to or picked stays as it is.
function replaceMain(fresh) {
  const old = document.querySelector("main");
  const kept = { details: "open", ".scroll": "scrollLeft", input: "value", "output.bad": "textContent" };
  const pairs = Object.entries(kept).map(([selector, name]) => {
    return [name, [...old.querySelectorAll(selector)].map((each) => each[name]), fresh.querySelectorAll(selector)];
  });
  old.replaceWith(fresh);
  for (const [name, values, elements] of pairs) {
    if (values.length === elements.length) values.forEach((value, place) => (elements[place][name] = value));
  }
  document.dispatchEvent(new Event("refreshed"));
}

async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!fresh || response.status >= 500) throw new Error(response.statusText);
  if (fresh.querySelector(".queue")) return fresh.dataset.refresh || location.reload(); // its keys attach on loading
  replaceMain(fresh);
  if (airflow) fitIntoAirflow();
}

async function refreshNow() {
  await refresh().catch(() => document.querySelector("main").classList.add("offline"));
  refreshLater();
}

function refreshLater() {
  clearTimeout(timer);
  const seconds = SECONDS[document.querySelector("main").dataset.refresh];
  const isInUse = () => document.hidden || !getSelection().isCollapsed || document.activeElement.matches("input");
  if (seconds) timer = setTimeout(() => (isInUse() ? refreshLater() : refreshNow()), seconds * 1000);
}

if (airflow) {
  fitIntoAirflow();
  new MutationObserver(fitIntoAirflow).observe(airflow, { attributeFilter: ["class"] });
}
refreshLater();

