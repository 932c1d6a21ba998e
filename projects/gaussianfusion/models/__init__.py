"""The detector and its parts, registered with mmdet3d."""

from gaussianfusion.models.associators.bearing import BearingAssociator
from gaussianfusion.models.associators.fixed import GaussianAssociator, NearestAssociator
from gaussianfusion.models.associators.lfanet import LFANet
from gaussianfusion.models.associators.ranger_associator import RangerAssociator
from gaussianfusion.models.associators.rgpnet import RGPNet
from gaussianfusion.models.backbone import TimmBackbone
from gaussianfusion.models.bearing_head import BearingHead
from gaussianfusion.models.center_head import CenterNet3DHead
from gaussianfusion.models.early_fusion import EarlyFusion
from gaussianfusion.models.frustum import DynamicFrustum, RadarPillar, StaticFrustum
from gaussianfusion.models.fusion_detector import FusionDetector
from gaussianfusion.models.fusion_head import CenterFusionHead
from gaussianfusion.models.necks import DeformableDLANeck, SumPyramid
from gaussianfusion.models.preprocessor import FusionPreprocessor
from gaussianfusion.models.residual_head import ResidualFusionHead

__all__ = [
    "BearingAssociator",
    "BearingHead",
    "CenterFusionHead",
    "CenterNet3DHead",
    "DeformableDLANeck",
    "DynamicFrustum",
    "EarlyFusion",
    "FusionDetector",
    "FusionPreprocessor",
    "GaussianAssociator",
    "LFANet",
    "NearestAssociator",
    "RGPNet",
    "RadarPillar",
    "RangerAssociator",
    "ResidualFusionHead",
    "StaticFrustum",
    "SumPyramid",
    "TimmBackbone",
]
