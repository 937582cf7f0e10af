// The live list of errors: it keeps unfolded events open, says when it is behind, and has the overview follow.

const SECONDS_BETWEEN_COUNTS = 15;
let unfolded = []; // the ids of the events that were open before the list was replaced
let changed = false; // whether the list has changed since the overview was counted

// A hidden tab does not poll.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.detail.target.id === "events") event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.id !== "events" || !detail.shouldSwap) return;
  // Text that is being copied must stay where it is. The next poll brings the news again.
  const selection = getSelection();
  if (!selection.isCollapsed && detail.target.contains(selection.anchorNode)) {
    detail.shouldSwap = false;
    return;
  }
  unfolded = [...document.querySelectorAll(".event[open]")].map((event) => event.dataset.event);
  changed = true;
});

document.addEventListener("htmx:afterSwap", () => {
  for (const id of unfolded) {
    document.querySelector(`[data-event="${id}"]`)?.setAttribute("open", "");
  }
  unfolded = [];
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.target?.id !== "events") return;
  document.getElementById("stalled").hidden = detail.successful === true;
});

// Counting again would take the focus away from a link in the overview, so it waits while one has it.
setInterval(() => {
  if (!changed || document.hidden || document.activeElement.closest(".tally")) return;
  changed = false;
  htmx.trigger(".tally", "recount");
}, SECONDS_BETWEEN_COUNTS * 1000);
