// Follows Airflow's theme, and keeps a live page up to date.
const SECONDS = { soon: 3, later: 30 };
const airflow = window.frameElement?.ownerDocument.documentElement;

function fitIntoAirflow() {
  document.documentElement.style.colorScheme = airflow.classList.contains("dark") ? "dark" : "light";
  // Airflow's frame may not open another site. The publish task's own link does.
  for (const link of document.querySelectorAll("a.outside")) link.removeAttribute("href");
}

async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!fresh) throw new Error(response.statusText);
  if (fresh.querySelector(".text")) return location.reload(); // the review keys attach when a page loads
  const folds = [...document.querySelectorAll("details")];
  const freshFolds = fresh.querySelectorAll("details");
  if (folds.length === freshFolds.length) folds.forEach((fold, number) => (freshFolds[number].open = fold.open));
  document.querySelector("main").replaceWith(fresh);
  if (airflow) fitIntoAirflow();
}

function refreshLater() {
  const seconds = SECONDS[document.querySelector("main").dataset.refresh];
  if (!seconds) return;
  setTimeout(async () => {
    const inUse = document.hidden || !getSelection().isCollapsed;
    if (!inUse) await refresh().catch(() => document.querySelector("main").classList.add("offline"));
    refreshLater();
  }, seconds * 1000);
}

if (airflow) {
  fitIntoAirflow();
  new MutationObserver(fitIntoAirflow).observe(airflow, { attributeFilter: ["class"] });
}
refreshLater();
