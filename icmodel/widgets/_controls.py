"""The controls that the explorers share."""

from collections.abc import Iterable, Mapping
from typing import Any

import ipywidgets
import traitlets

from icmodel.errors import InputError
from icmodel.hardware import tables
from icmodel.hardware.cluster import Cluster, layout
from icmodel.hardware.storage import load_cluster
from icmodel.units import show
from icmodel.workloads.model_config import transformer
from icmodel.workloads.transformer import Transformer

_UNSET = object()  # stands for None, which a dropdown would show as a blank
NODE_COUNTS = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
OVERSUBSCRIPTIONS = {f"{ratio}:1": ratio for ratio in (1, 2, 3, 4, 7, 15)}


def _look(label: str) -> dict[str, Any]:
    return {
        "description": label,
        "style": {"description_width": "150px"},
        "layout": {"width": "410px"},
    }


def powers(first: int, last: int) -> list[int]:
    return [2**power for power in range(first, last + 1)]


def _labelled(options: Iterable[Any] | Mapping[str, Any], kind: str) -> list[tuple[str, Any]]:
    if isinstance(options, Mapping):
        return [(label, _UNSET if value is None else value) for label, value in options.items()]
    return [(show(each, kind), each) for each in options]


def value_of(control: Any) -> Any:
    return None if control.value is _UNSET else control.value


def slider(
    label: str, options: Iterable[Any] | Mapping[str, Any], value: Any, kind: str = "number"
) -> Any:
    return ipywidgets.SelectionSlider(options=_labelled(options, kind), value=value, **_look(label))


def pick(label: str, options: Iterable[Any] | Mapping[str, Any], value: Any = None) -> Any:
    labelled = _labelled(options, "number")
    return ipywidgets.Dropdown(
        options=labelled, value=labelled[0][1] if value is None else value, **_look(label)
    )


def tick(label: str, *, value: bool = False) -> Any:
    return ipywidgets.Checkbox(value=value, **_look(label))


def number(label: str, value: float) -> Any:
    return ipywidgets.FloatText(value=value, **_look(label))


def words(label: str, value: str = "", hint: str = "") -> Any:
    return ipywidgets.Text(value=value, placeholder=hint, continuous_update=False, **_look(label))


def networks() -> list[str]:
    return [key for key, row in tables.rows("links").items() if row["kind"] == "network"]


def model_pick(model: Transformer | str) -> Any:
    own = transformer(model)
    return pick(
        "Model",
        {key: transformer(key) for key in tables.rows("transformers")} | {own.name: own},
        own,
    )


class Paste(ipywidgets.VBox):  # type: ignore[misc]
    """A box to paste into and a button to upload with. `value` lists the texts or files' bytes."""

    value = traitlets.Any()

    def __init__(
        self, label: str, text: str = "", *, hint: str = "", rows: int = 7, multiple: bool = True
    ) -> None:
        self.text = ipywidgets.Textarea(
            text, placeholder=hint, rows=rows, layout={"width": "820px", "max_width": "98%"}
        )
        self.text.add_class("icmodel-paste")
        self.upload = ipywidgets.FileUpload(description="Upload", multiple=multiple)
        style = "<style>.icmodel-paste textarea{font-family:monospace;font-size:11px!important;white-space:pre}</style>"
        super().__init__(
            [ipywidgets.HBox([ipywidgets.HTML(style + label), self.upload]), self.text],
            layout={"width": "100%"},
        )
        self._typed()
        self.text.observe(lambda _: self._typed(), "value")
        self.upload.observe(lambda _: self._uploaded(), "value")

    def _typed(self) -> None:
        self.value = [self.text.value + "\n"] if self.text.value.strip() else []

    def _uploaded(self) -> None:
        if self.upload.value:
            self.text.placeholder = "Reading " + ", ".join(
                file["name"] for file in self.upload.value
            )
            with self.hold_trait_notifications():
                self.text.value = ""
                self.value = [bytes(file["content"]) for file in self.upload.value]


class ClusterPick(ipywidgets.Box):  # type: ignore[misc]
    """Node, node count and network, starting from a given or an uploaded cluster.

    `value` is a function that builds the cluster, so that a bad choice raises inside the view.
    """

    value = traitlets.Any()

    def __init__(
        self,
        cluster: Cluster,
        *,
        nodes: bool = True,
        network: bool = True,
        fabric: bool = False,
        upload: bool = False,
    ) -> None:
        layout(cluster)
        self.fields = {"node": pick("Node", tables.rows("nodes").keys())}
        if nodes:
            self.fields["nodes"] = slider("Nodes", NODE_COUNTS, 1)
        if network:
            self.fields["network"] = pick(
                "Network", {"the usual": None} | {key: key for key in networks()}
            )
            self.fields["nics_per_node"] = pick(
                "NIC ports per node", {"the usual": None} | {str(n): n for n in powers(0, 5)}
            )
        if fabric:
            self.fields["oversubscription"] = slider("Oversubscription", OVERSUBSCRIPTIONS, 1)
            self.fields["placement"] = pick("Placement", ("packed", "scattered"))
        self.upload = ipywidgets.FileUpload(
            description="Load a saved cluster",
            accept=".toml",
            layout={"width": "220px", "margin": "2px 2px 2px 160px"},
        )
        super().__init__(
            [*self.fields.values(), *[self.upload] * upload],
            layout={"flex_flow": "row wrap", "width": "100%"},
        )
        self._load(cluster)
        for control in self.fields.values():
            control.observe(lambda _: self._changed(), "value")
        self.upload.observe(lambda _: self._uploaded(), "value")

    def _load(self, cluster: Cluster) -> None:
        self._base, self._loading = cluster, True
        for name, control in self.fields.items():
            own = getattr(cluster, name) or _UNSET
            if own not in [value for _, value in control.options]:
                options = [
                    *control.options,
                    (f"{own.id} (yours)" if hasattr(own, "id") else show(own), own),
                ]
                control.options = (
                    sorted(options, key=lambda pair: pair[1])
                    if name in ("nodes", "oversubscription")
                    else options
                )
            control.index = [value for _, value in control.options].index(own)
        self._loading = False
        self._changed()

    def _changed(self) -> None:
        if not self._loading:
            chosen = {name: value_of(control) for name, control in self.fields.items()}
            # What suited the old node or network need not suit the new one.
            chosen |= (
                {"gpus_per_node": None, "domain_gpus": None}
                if chosen["node"] != self._base.node
                else {}
            )
            if (chosen["node"], chosen.get("network", self._base.network)) != (
                self._base.node,
                self._base.network,
            ):
                chosen |= {"switch": None, "endpoints_per_leaf": None, "endpoints_per_pod": None}
            self.value = lambda: self._base.replace(**chosen)

    def _uploaded(self) -> None:
        if self.upload.value:
            content = bytes(self.upload.value[0]["content"])
            try:
                self._load(load_cluster(content))
            except InputError:
                self.value = lambda: load_cluster(content)  # raises again, where the view shows it
