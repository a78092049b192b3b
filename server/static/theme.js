// Light or dark: the system's choice, unless the user has asked for the other.

const NAME = "weirgate.theme";
const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(NAME) ?? "";
}

export function switchTheme() {
  const wanted = (localStorage.getItem(NAME) ?? systemTheme()) === "dark" ? "light" : "dark";
  if (wanted === systemTheme()) localStorage.removeItem(NAME);
  else localStorage.setItem(NAME, wanted);
  applyTheme();
}
