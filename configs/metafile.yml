# These models have no shipped weights. docs/results.md has the method of the figures. ATE is in metres.
Collections:
  - Name: GaussianFusion++
    README: docs/models.md
    Metadata:
      Architecture: [DLA, CenterNet, Radar-camera fusion]
  - Name: Radar ranging
    README: docs/extending.md
    Metadata:
      Architecture: [FCOS3D, SMOKE, Radar-camera fusion]
  - Name: Stereo on water
    README: docs/stereo.md
    Metadata:
      Architecture: [Semi-global matching, Plane sweep]

Models:
  - {Name: centernet, In Collection: GaussianFusion++, Config: configs/centernet.py}
  - Name: small_centernet
    In Collection: GaussianFusion++
    Config: configs/small/centernet.py
    Results:
      - {Task: 3D Object Detection, Dataset: Astyx val (real), Metrics: {AP50: 0.588, ATE: 5.17}}
      - {Task: 3D Object Detection, Dataset: Harbour (simulated), Metrics: {AP50: 0.946, ATE: 53.1}}
  - {Name: centerfusion, In Collection: GaussianFusion++, Config: configs/centerfusion.py}
  - Name: small_centerfusion
    In Collection: GaussianFusion++
    Config: configs/small/centerfusion.py
    Results:
      - {Task: 3D Object Detection, Dataset: Astyx val (real), Metrics: {AP50: 0.601, ATE: 3.05}}
  - {Name: gaussianfusion, In Collection: GaussianFusion++, Config: configs/gaussianfusion.py}
  - Name: small_gaussianfusion
    In Collection: GaussianFusion++
    Config: configs/small/gaussianfusion.py
    Results:
      - {Task: 3D Object Detection, Dataset: Astyx val (real), Metrics: {AP50: 0.580, ATE: 2.01}}
  - {Name: cfpp, In Collection: GaussianFusion++, Config: configs/cfpp.py}
  - Name: small_cfpp
    In Collection: GaussianFusion++
    Config: configs/small/cfpp.py
    Results:
      - {Task: 3D Object Detection, Dataset: Astyx val (real), Metrics: {AP50: 0.635, ATE: 2.46}}
  - {Name: gfpp_static, In Collection: GaussianFusion++, Config: configs/gfpp_static.py}
  - {Name: small_gfpp_static, In Collection: GaussianFusion++, Config: configs/small/gfpp_static.py}
  - {Name: gfpp_dynamic, In Collection: GaussianFusion++, Config: configs/gfpp_dynamic.py}
  - Name: small_gfpp_dynamic
    In Collection: GaussianFusion++
    Config: configs/small/gfpp_dynamic.py
    Results:
      - {Task: 3D Object Detection, Dataset: Astyx val (real), Metrics: {AP50: 0.614, ATE: 2.04}}
      - {Task: 3D Object Detection, Dataset: Harbour (simulated), Metrics: {AP50: 0.940, ATE: 16.5}}
  - {Name: gfpp_bearing, In Collection: GaussianFusion++, Config: configs/gfpp_bearing.py}
  - Name: small_gfpp_bearing
    In Collection: GaussianFusion++
    Config: configs/small/gfpp_bearing.py
    Results:
      - {Task: 3D Object Detection, Dataset: Astyx val (real), Metrics: {AP50: 0.632, ATE: 1.92}}
      - {Task: 3D Object Detection, Dataset: Harbour fresh_900 (simulated), Metrics: {AP50: 0.931, ATE: 5.7}}
  - {Name: fcos3d, In Collection: Radar ranging, Config: configs/fcos3d.py}
  - {Name: small_fcos3d, In Collection: Radar ranging, Config: configs/small/fcos3d.py}
  - {Name: fcos3d_radar, In Collection: Radar ranging, Config: configs/fcos3d_radar.py}
  - {Name: small_fcos3d_radar, In Collection: Radar ranging, Config: configs/small/fcos3d_radar.py}
  - {Name: smoke, In Collection: Radar ranging, Config: configs/smoke.py}
  - {Name: small_smoke, In Collection: Radar ranging, Config: configs/small/smoke.py}
  - {Name: smoke_radar, In Collection: Radar ranging, Config: configs/smoke_radar.py}
  - {Name: small_smoke_radar, In Collection: Radar ranging, Config: configs/small/smoke_radar.py}
  - {Name: stereo_classical, In Collection: Stereo on water, Config: configs/stereo_classical.py}
  - {Name: small_stereo_classical, In Collection: Stereo on water, Config: configs/small/stereo_classical.py}
  - {Name: iwod, In Collection: Stereo on water, Config: configs/iwod.py}
  - {Name: small_iwod, In Collection: Stereo on water, Config: configs/small/iwod.py}
  - {Name: dsgn, In Collection: Stereo on water, Config: configs/dsgn.py}
  - {Name: small_dsgn, In Collection: Stereo on water, Config: configs/small/dsgn.py}
  - {Name: water_segmenter, In Collection: Stereo on water, Config: configs/water_segmenter.py}
  - {Name: small_water_segmenter, In Collection: Stereo on water, Config: configs/small/water_segmenter.py}
