// Asks before a page is left with unsaved edits, or closed during an upload.

const UNSAVED = "[data-unsaved]";

export const mayLeave = () =>
  !document.querySelector(UNSAVED) || confirm("Your edits are not saved. Drop them?");

/** Marks a form from its first edit until the returned function is called. */
export function guardEdits(form) {
  form.addEventListener("input", () => form.toggleAttribute("data-unsaved", true));
  return () => form.removeAttribute("data-unsaved");
}

addEventListener("beforeunload", (event) => {
  if (document.querySelector(`${UNSAVED}, progress.upload:not([hidden])`)) event.preventDefault();
});
