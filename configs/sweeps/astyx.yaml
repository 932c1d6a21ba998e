# Every model on real data, with its defaults. docs/results.md has the table.
data: data/astyx
small: true
baseline: gfpp_dynamic
grids:
  - configs: [gfpp_dynamic]
    seeds: [0, 1, 2]
  - configs: [centernet, centerfusion, gaussianfusion, cfpp, gfpp_bearing]
  - configs: [gfpp_dynamic]
    seeds: [0, 1, 2]
    variants:
      published_stage: {model.bbox_head.type: CenterFusionHead, model.early_fusion_dropout: 0.0}
  - configs: [gfpp_dynamic]
    overlay: thesis
    variants: {thesis: {}}
conditions:
  val: {}
  no_radar: {test_faults.outage: 1}
  yaw_1_degree: {test_faults.yaw: 1}
  one_metre_farther: {test_faults.range_offset: 1}
