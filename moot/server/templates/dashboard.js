// The server draws every page. This keeps the part marked #live fresh, and posts forms to the API.
"use strict";

const WAITS = { running: 2000, paused: 3000, list: 5000 };
const AWAY = "The server does not answer. Trying again.";
const live = () => document.getElementById("live");
const problem = document.getElementById("problem");
const toggled = new Map();
let shown = live()?.outerHTML;
let requests = 0;

function localTimes() {
  for (const time of document.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    const parts = { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
    time.textContent = date.toLocaleString([], parts);
  }
}

function replace(fresh) {
  shown = fresh.outerHTML;
  const focused = document.activeElement.id;
  const scrolled = [...live().querySelectorAll(".sheet[id]")].map((s) => [s.id, s.scrollLeft]);
  live().replaceWith(fresh);
  for (const [id, open] of toggled) document.getElementById(id)?.toggleAttribute("open", open);
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo(left, 0);
  document.getElementById(focused)?.focus({ preventScroll: true });
  localTimes();
}

async function refresh(forced) {
  const request = ++requests;
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(AWAY);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("live");
  if (request !== requests || fresh.outerHTML === shown) return;
  // Leave a half-written answer alone, and text that is being selected.
  const sameQuestion = fresh.dataset.version && fresh.dataset.version === live().dataset.version;
  const selecting = fresh.dataset.state === live().dataset.state && String(getSelection());
  if (forced || !(sameQuestion || selecting)) replace(fresh);
}

async function poll() {
  while (live()) {
    await new Promise((wake) => setTimeout(wake, WAITS[live().dataset.state] ?? 500));
    if (document.hidden || !(live().dataset.state in WAITS)) continue;
    try {
      await refresh(false);
      if (problem.textContent === AWAY) problem.textContent = "";
    } catch {
      problem.textContent = AWAY;
    }
  }
}

async function post(form, submitter) {
  const fields = Object.fromEntries(new FormData(form, submitter));
  if (form.dataset.null) fields[form.dataset.null] = null;
  const response = await fetch(form.action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(fields),
  });
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.error ?? `The server answered ${response.status}.`);
  }
  if ("reload" in form.dataset) {
    return location.pathname === "/signin" ? location.replace("/") : location.reload();
  }
  await refresh(true);
  document.getElementById(form.dataset.focus ?? "main")?.focus();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  problem.textContent = "";
  await post(form, event.submitter).catch((error) => (problem.textContent = error.message));
  form.ariaBusy = null;
});

document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details?.id) toggled.set(details.id, !details.open);
});

localTimes();
poll();
