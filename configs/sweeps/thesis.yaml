# The thesis's 32 settings, in 48 runs. Add `--overlay thesis` for its own losses and inputs.
baseline: centerfusion.static_0_0
grids:
  # Experiment 1: constant enlargement, as (epsilon, delta). gfpp_static has RGPNet-A.
  - configs: [centerfusion, gaussianfusion, cfpp, gfpp_static]
    seeds: [0, 1]
    options:
      model.bbox_head.associator.frustum: {_delete_: true, type: StaticFrustum}
    variants:
      static_0_0: {model.bbox_head.associator.frustum: {epsilon: 0, delta: 0}}
      static_0.5_1: {model.bbox_head.associator.frustum: {epsilon: 0.5, delta: 1}}
      static_2_3: {model.bbox_head.associator.frustum: {epsilon: 2, delta: 3}}
      static_5_8: {model.bbox_head.associator.frustum: {epsilon: 5, delta: 8}}
  - configs: [gfpp_static]
    variants:
      static_2_0: {model.bbox_head.associator.frustum: {epsilon: 2, delta: 0}}
      static_2_8: {model.bbox_head.associator.frustum: {epsilon: 2, delta: 8}}

  # Experiment 2: enlargement that grows with depth. Experiment 3: the Gaussian's spread.
  - configs: [centerfusion, gaussianfusion, cfpp]
  - configs: [gaussianfusion]
    variants:
      no_cap: {model.bbox_head.associator.frustum.cap: null}
      k_7.5e-6: {model.bbox_head.associator.frustum.k: 7.5e-6}
      alpha_0.05: {model.bbox_head.associator.alpha: 0.05}
      alpha_0.2: {model.bbox_head.associator.alpha: 0.2}
  - configs: [cfpp]
    variants:
      k_1e-5: {model.bbox_head.associator.frustum.k: 1e-5}
  - configs: [gfpp_dynamic]
    options:
      model.bbox_head.associator.encoder: {_delete_: true, type: PointEncoder}
    variants:
      rgpnet_a: {}
      rgpnet_a_k_1e-5: {model.bbox_head.associator.frustum.k: 1e-5}
      # Experiment 4: the encoder.
      pointnet2: {model.bbox_head.associator.encoder.type: PointNet2Encoder}
      rgpnet_b_64: {model.bbox_head.associator.encoder: {type: MixerEncoder, tokens: 64}}
      rgpnet_b_128: {model.bbox_head.associator.encoder: {type: MixerEncoder, tokens: 128}}
      rgpnet_b_256: {model.bbox_head.associator.encoder: {type: MixerEncoder, tokens: 256}}
