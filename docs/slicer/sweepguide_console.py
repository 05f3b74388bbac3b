"""Makes 3D Slicer a sweepguide console. It needs the SlicerOpenIGTLink extension.

Slicer --python-script sweepguide_console.py
"""

import json
import os
import time

import qt
import slicer
import vtk

HOST = os.environ.get("SWEEPGUIDE_HOST", "127.0.0.1")
PORT = int(os.environ.get("SWEEPGUIDE_PORT", "18945"))
SILENCE_S = 0.8
CHECK_MS = 100
LOOKS = {  # Red, green, blue, opacity.
    "Kidney": (0.24, 0.86, 0.52, 0.35),
    "Tumour": (1.0, 0.42, 0.84, 1.0),
    "Instrument": (0.21, 0.88, 1.0, 1.0),
}
OTHER_LOOK = (0.54, 0.71, 1.0, 0.8)


def node(kind, name):
    """Slicer puts a message into the node of its name, if there is one."""
    scene = slicer.mrmlScene
    return scene.GetFirstNode(name, kind) or scene.AddNewNodeByClass(kind, name)


class Console:
    def __init__(self):
        self.heard_s, self.dressed, self.ultrasound_is_up = None, set(), False
        self.latest = {}
        self.connector = node("vtkMRMLIGTLConnectorNode", "sweepguide")
        self.connector.Stop()
        self.connector.SetTypeClient(HOST, PORT)
        self.guidance = node("vtkMRMLTextNode", "Guidance")
        # The connector calls Modified for each message, even if its text is the same.
        self.guidance.AddObserver(vtk.vtkCommand.ModifiedEvent, self.hear)
        self.models = [node("vtkMRMLModelNode", name) for name in LOOKS]
        # Slicer would also send the point that hangs on the mouse, so a copy is sent instead.
        self.boundary = node("vtkMRMLMarkupsFiducialNode", "Boundary")
        self.boundary.SetHideFromEditors(True)
        self.boundary.CreateDefaultDisplayNodes()
        self.boundary.SetDisplayVisibility(False)
        self.connector.RegisterOutgoingMRMLNode(self.boundary)
        self.edge = node("vtkMRMLMarkupsFiducialNode", "Kidney edge")
        for change in ("PointPositionDefined", "PointEndInteraction", "PointRemoved"):
            self.edge.AddObserver(getattr(self.edge, f"{change}Event"), self.send_boundary)
        self.timer = qt.QTimer()
        self.timer.timeout.connect(self.check)
        self.timer.start(CHECK_MS)
        self.check()
        self.connector.Start()

    def hear(self, *_):
        self.heard_s = time.monotonic()
        self.latest = json.loads(self.guidance.GetText() or "{}")
        # Every case starts by waiting, and the last patient's points must not be sent for it.
        if self.latest.get("state") == "waiting" and self.edge.GetNumberOfControlPoints():
            self.edge.RemoveAllControlPoints()

    def send_boundary(self, *_):
        edge = self.edge
        with slicer.util.NodeModify(self.boundary):
            self.boundary.RemoveAllControlPoints()
            for n in range(edge.GetNumberOfControlPoints()):
                if edge.GetNthControlPointPositionStatus(n) == edge.PositionDefined:
                    self.boundary.AddControlPoint(edge.GetNthControlPointPositionVector(n))
        self.connector.PushNode(self.boundary)

    def check(self):
        alive = self.heard_s is not None and time.monotonic() - self.heard_s < SILENCE_S
        guidance = self.latest if alive else {}
        posed = guidance.get("state") in ("tracking", "held")
        rod_is_found = bool((guidance.get("instrument") or {}).get("found"))
        count = self.connector.GetNumberOfIncomingMRMLNodes()
        for one in {*self.models, *map(self.connector.GetIncomingMRMLNode, range(count))}:
            if one and one.IsA("vtkMRMLModelNode"):
                # The case may change unheard, and the next need not replace every model.
                if self.heard_s is not None and not alive:
                    one.SetAndObservePolyData(vtk.vtkPolyData())
                self.dress(one).SetVisibility(
                    rod_is_found if one.GetName() == "Instrument" else posed
                )
        if not alive:
            self.heard_s = None
        self.show_ultrasound(alive)
        write(words(guidance))

    def dress(self, model):
        """Once, so that the surgeon's own choice of colours stays."""
        if model.GetID() not in self.dressed:
            self.dressed.add(model.GetID())
            model.CreateDefaultDisplayNodes()
            display, look = model.GetDisplayNode(), LOOKS.get(model.GetName(), OTHER_LOOK)
            display.SetColor(*look[:3])
            display.SetOpacity(look[3])
            display.SetVisibility2D(True)
            display.SetSliceIntersectionThickness(2)
        return model.GetDisplayNode()

    def show_ultrasound(self, alive):
        volume = slicer.mrmlScene.GetFirstNode("Ultrasound", "vtkMRMLScalarVolumeNode")
        wanted = bool(alive and volume)
        if wanted != self.ultrasound_is_up:
            self.ultrasound_is_up = wanted
            slicer.util.setSliceViewerLayers(background=volume if wanted else None, fit=wanted)


def words(guidance):
    if not guidance:
        return "NO LINK to sweepguide: nothing is shown"
    bound_mm, rod = guidance["error_bound_mm"], guidance["instrument"] or {}
    lines = [guidance["state"].upper(), guidance["reason"]]
    if bound_mm is not None:
        lines.append(f"error bound {bound_mm:.1f} mm")
    if rod:
        distance = "unknown" if rod["distance_mm"] is None else f"{rod['distance_mm']:.1f} mm"
        lines.append(f"{'NEAR THE TUMOUR' if rod['warning'] else 'tip to tumour'}: {distance}")
    return "\n".join(filter(None, lines))


def write(text):
    """In the corner of the first 3-D view."""
    widget = slicer.app.layoutManager().threeDWidget(0)
    if widget:
        view = widget.threeDView()
        view.cornerAnnotation().SetText(vtk.vtkCornerAnnotation.UpperLeft, text)
        view.scheduleRender()


console = Console()
