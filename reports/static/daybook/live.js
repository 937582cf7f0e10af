// Refreshes a dashboard whose period includes today, in place, when its figures have changed.

const outdated = new Set();
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting || inUse(target) || !outdated.delete(target)) continue;
    const address = new URL(target.getAttribute("hx-get"), location).pathname + location.search;
    htmx.ajax("GET", address, { source: target, target: target.querySelector(".body") });
  }
});

// Nothing changes under an open menu, or takes the keyboard's place away.
function inUse(part) {
  return part.querySelector(".menu[open], :focus-visible") !== null;
}

async function fetched(address) {
  const response = await fetch(address);
  if (response.redirected) location.reload(); // the login has ended
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function refresh(shown) {
  const now = (await fetched(shown.dataset.address + location.search)).getElementById("live");
  if (now?.dataset.version === shown.dataset.version) return shown.replaceWith(now);
  const page = await fetched(location.href);
  if (inUse(document.getElementById("current"))) return;
  const [old, fresh] = [document, page].map((each) => each.getElementById("current"));
  fresh.querySelector(".spikes").append(...old.querySelector(".spikes").children); // until the new ones arrive
  old.replaceWith(fresh);
  htmx.process(fresh);
  for (const card of document.querySelectorAll(".card")) {
    outdated.add(card);
    inView.unobserve(card);
    inView.observe(card);
  }
}

async function keepCurrent() {
  for (let shown; (shown = document.getElementById("live")); ) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * shown.dataset.seconds));
    // While the portal can't be reached, the page keeps its figures and their time.
    if (!document.hidden) await refresh(shown).catch(() => {});
  }
}

keepCurrent();
