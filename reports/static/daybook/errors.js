// The live list of errors: it keeps unfolded events open, says when it is behind, and has the overview follow.

const SECONDS_BETWEEN_COUNTS = 15;
let unfolded = [];
let changed = false;

document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.detail.target.id === "events") event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.id !== "events" || !detail.shouldSwap) return;
  // Text that is being copied must stay where it is. The next poll brings the news again.
  const selection = getSelection();
  if (!selection.isCollapsed && detail.target.contains(selection.anchorNode)) return void (detail.shouldSwap = false);
  unfolded = [...document.querySelectorAll(".event[open]")].map((event) => event.dataset.event);
  changed = true;
});

document.addEventListener("htmx:afterSwap", () => {
  for (const id of unfolded.splice(0)) document.querySelector(`[data-event="${id}"]`)?.setAttribute("open", "");
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.target?.id === "events") document.getElementById("stalled").hidden = detail.successful === true;
});

setInterval(() => {
  if (!changed || document.hidden || document.activeElement.closest(".tally")) return;
  changed = false;
  htmx.trigger(".tally", "recount");
}, SECONDS_BETWEEN_COUNTS * 1000);
