"""The 3D Slicer script's own logic. Slicer is a stand-in here, so its API is not tested."""

import json
import runpy
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from appliance.guidance.report import Guidance, State

SCRIPT = Path(__file__).parents[2] / "docs" / "slicer" / "sweepguide_console.py"


class Slicer:
    def __init__(self, monkeypatch):
        self.now_s, self.nodes, self.observers = 0.0, {}, defaultdict(list)
        self.module, qt = MagicMock(), MagicMock()
        self.module.mrmlScene.GetFirstNode = lambda name, _: self.nodes.get(name)
        self.module.mrmlScene.AddNewNodeByClass = self.add
        for name, module in {"slicer": self.module, "qt": qt, "vtk": MagicMock()}.items():
            monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.setattr(time, "monotonic", lambda: self.now_s)
        self.script = runpy.run_path(str(SCRIPT))
        self.tick = qt.QTimer().timeout.connect.call_args.args[0]

    def add(self, kind, name):
        node = self.nodes[name] = MagicMock(IsA=kind.__eq__, GetName=lambda: name)
        node.AddObserver = lambda _, call: self.observers[name].append(call)
        node.GetNumberOfIncomingMRMLNodes = lambda: len(self.nodes)
        node.GetIncomingMRMLNode = lambda n: list(self.nodes.values())[n]
        return node

    def hear(self, state, **fields):
        summary = Guidance(state, "a reason").summary() | fields
        self.nodes["Guidance"].GetText = lambda: json.dumps(summary)
        self.observers["Guidance"][0]()
        self.tick()

    @property
    def shown(self):
        calls = {
            name: one.GetDisplayNode().SetVisibility.call_args for name, one in self.nodes.items()
        }
        return {name for name, call in calls.items() if call and call.args[0]}

    @property
    def words(self):
        view = self.module.app.layoutManager().threeDWidget().threeDView()
        return view.cornerAnnotation().SetText.call_args.args[1]


@pytest.fixture
def slicer(monkeypatch):
    return Slicer(monkeypatch)


def test_models_show_only_with_a_pose_and_a_heartbeat(slicer):
    slicer.nodes["sweepguide"].SetTypeClient.assert_called_once_with("127.0.0.1", 18945)
    assert (slicer.shown, slicer.words[:7]) == (set(), "NO LINK")
    slicer.add("vtkMRMLModelNode", "Artery")
    slicer.add("vtkMRMLScalarVolumeNode", "Ultrasound")
    slicer.hear(State.LOST)
    assert slicer.shown == set()

    rod = {"found": True, "distance_mm": 2.0, "warning": True}
    slicer.hear(State.TRACKING, error_bound_mm=1.5, instrument=rod)
    assert slicer.shown == {"Kidney", "Tumour", "Artery", "Instrument"}
    assert slicer.words.endswith("error bound 1.5 mm\nNEAR THE TUMOUR: 2.0 mm")
    slicer.nodes["Artery"].GetDisplayNode().SetVisibility2D.assert_called_once_with(True)

    slicer.now_s += 1 - slicer.script["CHECK_MS"] / 1000
    slicer.tick()
    assert (slicer.shown, slicer.words[:7]) == (set(), "NO LINK")
    slicer.module.util.setSliceViewerLayers.assert_called_with(background=None, fit=False)
    slicer.hear(State.HELD)
    assert slicer.shown == {"Kidney", "Tumour", "Artery"}


def test_only_placed_points_are_sent(slicer):
    edge, boundary = slicer.nodes["Kidney edge"], slicer.nodes["Boundary"]
    edge.GetNumberOfControlPoints = lambda: 2
    edge.GetNthControlPointPositionStatus = [edge.PositionDefined, edge.PositionPreview].__getitem__
    edge.GetNthControlPointPositionVector = ["placed", "on the mouse"].__getitem__
    slicer.observers["Kidney edge"][0]()
    boundary.AddControlPoint.assert_called_once_with("placed")
    slicer.nodes["sweepguide"].PushNode.assert_called_once_with(boundary)


def test_nothing_of_one_patient_is_left_for_the_next(slicer):
    artery, edge = slicer.add("vtkMRMLModelNode", "Artery"), slicer.nodes["Kidney edge"]
    slicer.hear(State.TRACKING)
    artery.SetAndObservePolyData.assert_not_called()
    edge.RemoveAllControlPoints.assert_not_called()
    slicer.now_s += 1
    slicer.tick()
    slicer.tick()
    artery.SetAndObservePolyData.assert_called_once()
    slicer.hear(State.WAITING)
    edge.RemoveAllControlPoints.assert_called_once()
