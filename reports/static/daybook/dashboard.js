// Keyboard shortcuts, menus, and cards that fail or change tabs. All else works by links and forms.

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu !== except) menu.open = false;
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelector(".menu[open] summary")?.focus();
    return closeMenus();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input")) return;
  const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control) {
    event.preventDefault();
    control.click();
    control.closest(".menu[open]")?.querySelector("input:not([type=hidden])")?.focus();
  }
});

document.addEventListener("click", (event) => {
  closeMenus(event.target.closest(".menu"));
  if (event.target.matches(".failure button")) htmx.trigger(event.target.closest(".card"), "retry");
});

document.addEventListener("htmx:beforeSwap", (event) => {
  // A redirect means that the login has ended: its page belongs in the window, not in a card.
  if (new URL(event.detail.xhr.responseURL).pathname === "/login") {
    event.preventDefault();
    location.reload();
  }
});

document.addEventListener("htmx:afterRequest", (event) => {
  event.detail.target?.closest(".card")?.classList.toggle("failed", !event.detail.successful);
});

// A card's tab joins the URL, and every link and form that carries the page's state.
document.addEventListener("htmx:beforeRequest", (event) => {
  const { card, tab } = event.detail.elt.dataset;
  if (!tab) return;
  const withTab = (address) => {
    const url = new URL(address, location);
    url.searchParams.set(card, tab);
    return url;
  };
  history.replaceState(null, "", withTab(location));
  for (const link of document.querySelectorAll("main a[href*='?']:not([data-tab])")) {
    link.setAttribute("href", withTab(link.getAttribute("href")));
  }
  for (const form of document.querySelectorAll(".bar form")) {
    form.querySelector(`[name="${card}"]`)?.remove();
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: card, value: tab }));
  }
});
