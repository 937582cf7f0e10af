// Keyboard shortcuts, menus, the report form's helpers, and cards that fail or change tabs.
// All else works by links and forms.

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu !== except) menu.open = false;
  }
}

// A key works the control that names it in `data-key`. Escape closes the open menu.
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelector(".menu[open] summary")?.focus();
    closeMenus();
    return;
  }
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isTyping = event.target.closest("input, select");
  if (hasModifier || isTyping) return;
  const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (control) {
    event.preventDefault();
    control.click();
    control.focus();
    control.closest(".menu[open]")?.querySelector("input:not([type=hidden]), select")?.focus();
  }
});

function tickAllSections(checked) {
  for (const box of document.getElementsByName("sections")) {
    box.checked = checked;
  }
}

// The new row is an emptied copy of the one above the button.
function addFilterRow(button) {
  const row = button.previousElementSibling.cloneNode(true);
  row.querySelector("input").value = "";
  button.before(row);
  row.querySelector("select").focus();
}

document.addEventListener("click", ({ target }) => {
  closeMenus(target.closest(".menu"));
  if (target.matches(".failure button")) htmx.trigger(target.closest(".card"), "retry");
  if (target.dataset.tick) tickAllSections(target.dataset.tick === "all");
  if (target.matches("[data-add-filter]")) addFilterRow(target);
});

// Suggestions for a filter's value follow its dimension.
document.addEventListener("focusin", (event) => {
  const { list, form, dataset } = event.target;
  if (!dataset?.values) return;
  const dimension = form.dimension.value;
  if (list.dataset.of === dimension) return;
  list.dataset.of = dimension;
  list.replaceChildren();
  htmx.ajax("GET", `${dataset.values}&of=${dimension}`, { source: list, target: list });
});

// Typing into a picker of the report form hides the choices that don't match.
document.addEventListener("input", ({ target }) => {
  if (!target.matches(".picker > input")) return;
  const text = target.value.toLowerCase();
  for (const label of target.nextElementSibling.children) {
    label.hidden = !label.textContent.toLowerCase().includes(text);
  }
});

// A filtered page's cards are heavy, and the portal takes only so many at once.
const CARDS_AT_ONCE = 3;
const waitingCards = [];

function loadCards() {
  while (waitingCards.length && document.querySelectorAll(".card.htmx-request").length < CARDS_AT_ONCE) {
    const issueRequest = waitingCards.shift();
    issueRequest(true); // true tells htmx that the request is confirmed
  }
}

document.addEventListener("htmx:confirm", (event) => {
  const isFiltered = document.querySelector(".pills") !== null;
  if (!isFiltered || !event.target.matches(".card")) return;
  event.preventDefault();
  waitingCards.push(event.detail.issueRequest);
  loadCards();
});
document.addEventListener("htmx:afterRequest", () => setTimeout(loadCards));

document.addEventListener("htmx:beforeSwap", (event) => {
  const { requestConfig, xhr, target } = event.detail;
  // A redirect means that the login has ended: its page belongs in the window, not in a card.
  if (new URL(xhr.responseURL).pathname === "/login") {
    event.preventDefault();
    location.reload();
  }
  // A refusal says why, and trying again would not help.
  if (xhr.status === 400) {
    event.detail.shouldSwap = true;
    event.detail.isError = false;
  }
  // The reader's other cards are being counted, and this one asks again.
  if (xhr.status === 429) {
    event.detail.isError = false;
    setTimeout(() => {
      if (target.isConnected) htmx.ajax("GET", xhr.responseURL, { source: requestConfig.elt, target });
    }, 500);
  }
});

document.addEventListener("htmx:afterRequest", (event) => {
  const card = event.detail.target?.closest(".card");
  if (!card) return;
  card.classList.toggle("failed", !event.detail.successful);
  // A tab that was picked from the menu is hidden again, and can't keep the focus.
  if (event.detail.requestConfig.elt.closest(".dropdown")) card.querySelector("summary")?.focus();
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
    const field = document.createElement("input");
    field.type = "hidden";
    field.name = card;
    field.value = tab;
    form.append(field);
  }
});
