"""The bottom line: the screen's keys, each of which can be clicked."""

from textual import events
from textual.content import Content
from textual.widget import Widget


class KeyBar(Widget):
    """Textual's Footer has a widget for each key, and rebuilds them whenever the focus moves."""

    ALLOW_SELECT = False

    def __init__(self, compact: bool = False) -> None:
        super().__init__()
        self._padding = "" if compact else " "
        self._labels: dict[str, Content] = {}  # by key
        self._descriptions: dict[str, str] = {}  # by key, in place of its binding's

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._list_keys())
        self._list_keys()

    def describe(self, key: str, description: str) -> None:
        self._descriptions[key] = description
        self._list_keys()

    def render(self) -> Content:
        return Content().join(self._labels.values())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        end = 0
        for key, label in self._labels.items():
            if event.x < (end := end + label.cell_length):
                self.app.simulate_key(key)
                return

    def _list_keys(self) -> None:
        shown = [each.binding for each in self.screen.active_bindings.values() if each.binding.show]
        first = {binding.action: binding for binding in reversed(shown)}
        labels = {
            binding.key: Content.assemble(
                (self._padding + self.app.get_key_display(binding), "bold $footer-key-foreground"),
                f" {self._descriptions.get(binding.key, binding.description)} ",
            )
            for binding in shown
            if binding is first[binding.action]
        }
        if list(labels.items()) != list(self._labels.items()):
            self._labels = labels
            self.refresh()
