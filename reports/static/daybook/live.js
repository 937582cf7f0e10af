// Refreshes a dashboard whose period includes today, in place, when its figures have changed.

// A card is loaded again only when it is outdated and comes into view.
const outdated = new Set();
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting || isInUse(target) || !outdated.has(target)) continue;
    outdated.delete(target);
    const address = new URL(target.getAttribute("hx-get"), location).pathname + location.search;
    htmx.ajax("GET", address, { source: target, target: target.querySelector(".body") });
  }
});

// Nothing changes under an open menu, or takes the keyboard's place away.
function isInUse(part) {
  return part.querySelector(".menu[open], :focus-visible") !== null;
}

async function fetchPage(address) {
  const response = await fetch(address);
  if (response.redirected) location.reload(); // the login has ended
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// `shown` is the line that says as of when the page counts. Its version changes when the figures may have.
async function refresh(shown) {
  const answer = await fetchPage(shown.dataset.address + location.search);
  const latest = answer.getElementById("live");
  if (latest?.dataset.version === shown.dataset.version) {
    shown.replaceWith(latest);
    return;
  }
  const page = await fetchPage(location.href);
  const old = document.getElementById("current");
  if (isInUse(old)) return;
  const fresh = page.getElementById("current");
  fresh.querySelector(".spikes").append(...old.querySelector(".spikes").children); // until the new ones arrive
  old.replaceWith(fresh);
  htmx.process(fresh);
  for (const card of document.querySelectorAll(".card")) {
    outdated.add(card);
    // Observing a card anew reports it at once, if it is in view already.
    inView.unobserve(card);
    inView.observe(card);
  }
}

// This ends when the page has no such line any more, because its period no longer includes today.
async function keepCurrent() {
  let shown = document.getElementById("live");
  while (shown) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * shown.dataset.seconds));
    // While the portal can't be reached, the page keeps its figures and their time.
    if (!document.hidden) await refresh(shown).catch(() => {});
    shown = document.getElementById("live");
  }
}

keepCurrent();
