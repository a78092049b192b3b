// A question that a run is waiting on.

import { input } from "./dialog.js";
import { fill, h, listOf } from "./dom.js";
import { asText } from "./format.js";
import { button, errorNotice } from "./widgets.js";

export class Question {
  given = "";

  constructor(frame, deliver) {
    this.text = asText(frame.extra_data?.question || frame.content) || "The agent is waiting for you.";
    const problem = h(".slot");
    const typed = input("answer", "", {
      "aria-label": "Your answer",
      placeholder: "Type an answer",
      required: true,
    });
    const give = async (answer) => {
      this.given = answer;
      try {
        await deliver(answer);
      } catch (error) {
        this.given = "";
        fill(problem, errorNotice(error));
      }
    };
    const onsubmit = (event) => {
      event.preventDefault();
      give(typed.value);
    };
    const options = listOf(frame.extra_data?.options).map(asText);
    this.node = h(
      "form.question.stack",
      { onsubmit, "aria-label": "Question" },
      h("strong", { role: "alert" }, this.text),
      options.length > 0 &&
        h(
          ".row",
          options.map((option) => button(option, () => give(option))),
        ),
      h(".row", typed, h("button.button.primary", "Answer")),
      problem,
    );
  }

  /** Takes the keyboard from an empty message box, but never from someone who is typing. */
  offerFocus() {
    if (document.activeElement.matches("textarea:placeholder-shown"))
      this.node.querySelector("input").focus();
  }
}
