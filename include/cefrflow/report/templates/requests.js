class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    // Asking again cannot help with these. It can after a new login, or when the server is back.
    this.isFinal = [400, 404, 409, 422].includes(status);
  }
}

async function ask(method, url, body) {
  const response = await fetch(url, {
    method,
    headers: { Accept: "text/html", "Content-Type": "application/json", "X-Requested-With": "cefrflow" },
    body: JSON.stringify(body),
    keepalive: true,
    signal: AbortSignal.timeout(60_000),
  }).catch(() => Promise.reject(new Refusal(0, "Airflow does not answer.")));
  if (response.ok) return new DOMParser().parseFromString(await response.text(), "text/html");
  const said = await response.json().catch(() => ({}));
  throw new Refusal(response.status, said.detail ?? `Airflow answered ${response.status}.`);
}

