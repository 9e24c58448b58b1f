// Runs before the first paint, so that a page never shows in the wrong colours.
(() => {
  const root = document.documentElement;
  const embedded = window.self !== window.top;
  root.toggleAttribute("data-embedded", embedded);

  // A browser may refuse a frame its storage. The choice then lasts for one page.
  const withStorage = (use) => {
    try {
      return use(embedded ? sessionStorage : localStorage);
    } catch {
      return null;
    }
  };
  const choose = (theme) => {
    root.dataset.theme = theme;
    withStorage((storage) => storage.setItem("theme", theme));
  };

  const theme = new URLSearchParams(location.hash.slice(1)).get("theme") ?? withStorage((it) => it.getItem("theme"));
  if (theme === "light" || theme === "dark") choose(theme);

  addEventListener("click", ({ target }) => {
    if (!target.closest("[data-theme-switch]")) return;
    const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    choose(current === "dark" ? "light" : "dark");
  });
})();
