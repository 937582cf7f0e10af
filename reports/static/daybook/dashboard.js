// Keyboard shortcuts, menus, the report form's helpers, and cards that fail or change tabs. All else works by links and forms.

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
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select")) return;
  const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control) {
    event.preventDefault();
    control.click();
    control.focus();
    control.closest(".menu[open]")?.querySelector("input:not([type=hidden]), select")?.focus();
  }
});

document.addEventListener("click", (event) => {
  closeMenus(event.target.closest(".menu"));
  if (event.target.matches(".failure button")) htmx.trigger(event.target.closest(".card"), "retry");
  if (event.target.dataset.tick) {
    for (const box of document.getElementsByName("sections")) box.checked = event.target.dataset.tick === "all";
  }
  if (event.target.matches("[data-add-filter]")) {
    const row = event.target.previousElementSibling.cloneNode(true);
    row.querySelector("input").value = "";
    event.target.before(row);
    row.querySelector("select").focus();
  }
});

// Suggestions for a filter's value follow its dimension.
document.addEventListener("focusin", (event) => {
  const { list, form, dataset } = event.target;
  if (!dataset?.values || list.dataset.of === form.dimension.value) return;
  list.dataset.of = form.dimension.value;
  list.replaceChildren();
  htmx.ajax("GET", `${dataset.values}&of=${list.dataset.of}`, { source: list, target: list });
});

document.addEventListener("input", (event) => {
  const { target } = event;
  if (target.matches(".picker > input")) {
    const text = target.value.toLowerCase();
    for (const label of target.nextElementSibling.children) label.hidden = !label.textContent.toLowerCase().includes(text);
  }
});

// A filtered page's cards are heavy, and the portal takes only so many at once.
const CARDS_AT_ONCE = 3;
const waitingCards = [];

function loadCards() {
  while (waitingCards.length && document.querySelectorAll(".card.htmx-request").length < CARDS_AT_ONCE) {
    waitingCards.shift()(true);
  }
}

document.addEventListener("htmx:confirm", (event) => {
  if (!event.target.matches(".card") || !document.querySelector(".pills")) return;
  event.preventDefault();
  waitingCards.push(event.detail.issueRequest);
  loadCards();
});
document.addEventListener("htmx:afterRequest", () => setTimeout(loadCards));

document.addEventListener("htmx:beforeSwap", (event) => {
  // A redirect means that the login has ended: its page belongs in the window, not in a card.
  if (new URL(event.detail.xhr.responseURL).pathname === "/login") {
    event.preventDefault();
    location.reload();
  }
  // A refusal says why, and trying again would not help.
  if (event.detail.xhr.status === 400) Object.assign(event.detail, { shouldSwap: true, isError: false });
  // The reader's other cards are being counted, and this one asks again.
  if (event.detail.xhr.status === 429) {
    const { requestConfig, xhr, target } = event.detail;
    event.detail.isError = false;
    setTimeout(() => target.isConnected && htmx.ajax("GET", xhr.responseURL, { source: requestConfig.elt, target }), 500);
  }
});

document.addEventListener("htmx:afterRequest", (event) => {
  const card = event.detail.target?.closest(".card");
  card?.classList.toggle("failed", !event.detail.successful);
  // A tab that was picked from the menu is hidden again, and can't keep the focus.
  if (card && event.detail.requestConfig.elt.closest(".dropdown")) card.querySelector("summary")?.focus();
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
