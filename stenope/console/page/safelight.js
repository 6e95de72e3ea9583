// The safelight of every tab. It runs before the page is drawn, which so never flashes.
// A cookie holds it, since only a cookie reaches the new address of a restarted console.

(() => {
  const channel = new BroadcastChannel("safelight");
  const isLit = () => document.cookie.split("; ").includes("stenope_safelight=1");
  const button = () => document.querySelector("#safelight");

  function show(lit) {
    document.documentElement.classList.toggle("safelit", lit);
    button()?.setAttribute("aria-pressed", lit);
  }

  function toggle() {
    const lit = !isLit();
    document.cookie = `stenope_safelight=${+lit}; path=/; max-age=31536000; samesite=strict`;
    channel.postMessage(lit);
    show(lit);
  }

  show(isLit());
  channel.onmessage = ({ data }) => show(data);
  setInterval(() => show(isLit()), 1000); // For the tabs of another console.
  addEventListener("DOMContentLoaded", () => {
    show(isLit());
    button().addEventListener("click", toggle);
  });
})();
