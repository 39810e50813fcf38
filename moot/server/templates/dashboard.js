// The server draws every page. This keeps the part marked #live fresh, and posts forms.

const NO_ANSWER = "The server does not answer.";
const SLOW = "The server is slow to answer.";
const [SLOW_MS, GIVE_UP_MS] = [4000, 30000];
const [live, problem, away, held] = ["live", "problem", "away", "held"].map((id) => document.getElementById(id));
let version = live?.dataset.version;
let checked = new Date();
let requests = 0;

function localTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    const parts = { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
    time.textContent = date.toLocaleString([], parts);
  }
}

// A browser's own words for a failure, such as "Failed to fetch", never get past this.
async function ask(url, options) {
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.timeout(GIVE_UP_MS) });
    return { status: response.status, ok: response.ok, text: await response.text() };
  } catch {
    return { status: 0, ok: false, text: "" };
  }
}

function showStale(reason) {
  const text = reason && `${reason} This page is as it was at ${checked.toLocaleTimeString()}.`;
  if (away.textContent !== text) away.textContent = text;
  document.body.classList.toggle("stale", Boolean(reason));
}

// A form that the page no longer has stays while it holds text, and says what became of it.
function explain(closed) {
  const cause = live.querySelector(`[data-closes="${CSS.escape(closed.id)}"]`) ?? live;
  const note = closed.querySelector(".why") ?? closed.appendChild(document.createElement("p"));
  const text = `${cause.dataset.why || "The run has moved on."} What you typed is kept until you clear it.`;
  if (note.textContent !== text) Object.assign(note, { className: "why warn", role: "status", textContent: text });
}

async function refresh(release = false) {
  const request = ++requests;
  const headers = { Accept: "text/html", ...(version && { "If-None-Match": version }) };
  // A slow answer is still taken, but the reader is told that it is late.
  const slow = setTimeout(() => "placeholder" in live.dataset || showStale(SLOW), SLOW_MS);
  const { status, ok, text } = await ask(location.href, { headers });
  clearTimeout(slow);
  if (request !== requests) return;
  if ("placeholder" in live.dataset) return status > 0 && status < 500 && location.reload();
  const page = new DOMParser().parseFromString(text, "text/html");
  const fresh = ok && page.getElementById("live");
  if (status === 401 && !isTyped(live)) return location.reload();
  if (status === 401) return showStale("You are signed out. Sign in again in another tab.");
  if (!fresh && status !== 304) return showStale(page.getElementById("reason")?.textContent ?? NO_ANSWER);
  checked = new Date();
  showStale("");
  if (!fresh) return;
  localTimes(page);
  const pass = update(live, fresh, release);
  document.title = page.title;
  live.querySelectorAll(".outdated").forEach(explain);
  version = pass.partial ? "" : live.dataset.version;
  held.hidden = !pass.held;
}

async function poll() {
  while (live) {
    await new Promise((wake) => setTimeout(wake, live.dataset.wait * 1000));
    if (!document.hidden) await refresh();
  }
}

function refusal({ status, text }, form) {
  if (status === 0) return `${NO_ANSWER} That may not have gone through. What you typed is kept.`;
  if (status === 401 && !("reload" in form.dataset)) return "You are signed out. Sign in again in another tab, then repeat that.";
  const unexplained = "The server could not do that. Try again.";
  try {
    return JSON.parse(text).error ?? unexplained;
  } catch {
    return unexplained;
  }
}

async function post(form, submitter) {
  const body = JSON.stringify(Object.fromEntries(new FormData(form, submitter)));
  const headers = { "Content-Type": "application/json" };
  const response = await ask(form.action, { method: "POST", headers, body });
  if (!response.ok) {
    problem.textContent = refusal(response, form);
    if (response.status === 409) await refresh();
  } else if ("reload" in form.dataset) {
    if (location.pathname === "/signin") location.replace("/");
    else {
      history.scrollRestoration = "manual"; // Or the sign-in form's place would beat the link's.
      location.reload();
    }
  } else {
    form.reset();
    document.getElementById(form.dataset.focus)?.focus({ preventScroll: true });
    await refresh();
  }
}

// Signing in reloads a page at its top, and a long review leaves findings out.
function goToFragment() {
  const name = location.hash.slice(1);
  const target = document.getElementById(name);
  if (target && !scrollY) target.scrollIntoView();
  if (!target && live?.dataset.run && name.startsWith("finding-")) {
    location.replace(`/runs/${live.dataset.run}/findings/${encodeURIComponent(name.split("-")[1])}`);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  problem.textContent = "";
  await post(form, event.submitter);
  form.ariaBusy = null;
});

// In place, so that the reader goes on from where the list ended.
async function showAll(link) {
  const address = new URL(location);
  address.searchParams.set("all", 1);
  history.replaceState(null, "", address);
  version = "";
  link.parentElement.previousElementSibling?.focus({ preventScroll: true });
  await refresh(true);
}

// The clipboard's own interface exists only over HTTPS and on localhost.
function copy(button) {
  const bytes = Uint8Array.from(atob(button.nextElementSibling.href.split(",")[1]), (char) => char.charCodeAt(0));
  const fill = (event) => {
    event.clipboardData.setData("text/plain", new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes));
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
  document.removeEventListener("copy", fill);
}

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copy(event.target);
  if (event.target.matches("#live .rest a") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    showAll(event.target);
  }
});

held.addEventListener("click", async () => {
  await refresh(true);
  live.querySelector("[data-hold] a")?.focus();
});
problem.addEventListener("click", () => String(getSelection()) || (problem.textContent = ""));
document.addEventListener("keydown", (event) => event.key === "Escape" && (problem.textContent = ""));
document.addEventListener("visibilitychange", () => live && !document.hidden && refresh());
addEventListener("hashchange", goToFragment);
addEventListener("load", () => {
  goToFragment();
  setTimeout(() => (history.scrollRestoration = "auto"));
});

// A page opened as /runs/last must go on showing that run.
if (live?.dataset.run) history.replaceState(null, "", `/runs/${live.dataset.run}${location.search}${location.hash}`);
localTimes(document);
poll();
