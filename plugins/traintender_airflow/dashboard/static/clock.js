// Writes each `[data-moment]` as a day and a time in the reader's own zone.
"use strict";
{
  const format = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

  function showMoments() {
    for (const span of document.querySelectorAll("[data-moment]")) {
      const text = format.format(new Date(span.dataset.moment));
      if (span.textContent !== text) span.textContent = text;
    }
  }

  showMoments();
  document.addEventListener("traintender:refreshed", showMoments);
}
