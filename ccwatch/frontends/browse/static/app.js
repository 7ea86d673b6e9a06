// Sorts the short tables of a report in place. A saved query's headings are links instead.
for (const table of document.querySelectorAll("table.listing")) {
  const body = table.tBodies[0], headings = [...table.querySelectorAll("th")];
  if (body.rows.length < 2 || table.querySelector("th a")) continue;
  headings.forEach((heading, nth) => {
    if (!heading.textContent) return;
    const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
    heading.replaceChildren(button);
    button.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "descending" ? 1 : -1;
      const compare = (a, b) =>
        a.matches(".empty") - b.matches(".empty") || // unknown values come last in both directions
        sign * (a.dataset.value - b.dataset.value || a.textContent.localeCompare(b.textContent));
      body.append(...[...body.rows].sort((a, b) => compare(a.cells[nth], b.cells[nth])));
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    });
  });
}
