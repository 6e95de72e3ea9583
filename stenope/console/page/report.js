// A report in its sandbox, under the safelight.

const path = new URLSearchParams(location.search).get("file") ?? "";
const parts = path.split("/").filter((part) => !part.startsWith("."));
document.title = `${parts.at(-2)} · Stenope`;
document.querySelector("h1").textContent = path;
document.querySelector("iframe").src = `session/${parts.map(encodeURIComponent).join("/")}#dark`;
